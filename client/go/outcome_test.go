package informerd

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestAnOutcomeIsWhatInformerdWouldBeTold(t *testing.T) {
	item, err := NewItem(json.RawMessage(`{"metadata": {"namespace": "shop", "name": "a", "uid": "u", "resourceVersion": "3"}}`))
	if err != nil || item.Key != (Key{"shop", "a"}) || item.Attempt != 1 {
		t.Fatalf("got %+v, %v", item, err)
	}
	item.Wrote("pods", &written{"7"})
	item.Deleted("configmaps", item.Object)
	item.RequeueAfter(time.Minute)

	writes := []Write{{"pods", "shop", "7", ""}, {"configmaps", "shop", "3", "u"}}
	failure := errors.New("no")
	for _, want := range []Outcome{
		{RequeueAfter: new(time.Minute), Writes: writes},
		{Err: failure, Writes: writes},
		{Err: Terminal(failure), Terminal: true, Writes: writes},
	} {
		if got := item.Outcome(want.Err); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestNewItemRefusesWhatIsNoObject(t *testing.T) {
	for want, object := range map[string]any{
		"no metadata.name":        nil,
		"not a Kubernetes object": `{"metadata": {"name": "a"}}`,
		"encode":                  make(chan int),
	} {
		if _, err := NewItem(object); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
