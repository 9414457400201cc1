package informerd

import (
	"strings"
	"testing"
)

func TestAnEmptyListOfFinalizersIsTestedAsMissing(t *testing.T) {
	finalizers, err := (&Object{JSON: `{"metadata": {"deletionTimestamp": null, "finalizers": []}}`}).Finalizers()
	if patch := string(finalizers.AddPatch("a")); err != nil || !strings.Contains(patch, `"value":null`) {
		t.Errorf("got %s, %v", patch, err)
	}
}

func TestAPatchLeavesTheFinalizersAsTheyWere(t *testing.T) {
	finalizers, err := (&Object{JSON: `{"metadata": {"finalizers": ["a", "b"]}}`}).Finalizers()
	finalizers.RemovePatch("a")
	if err != nil || !finalizers.Has("a") {
		t.Errorf("got %+v, %v", finalizers, err)
	}
}

func TestAnObjectWithNoBodyHasNoKnownFinalizers(t *testing.T) {
	if _, err := (&Object{Name: "a"}).Finalizers(); err == nil || !strings.Contains(err.Error(), "no body") {
		t.Errorf("got %v", err)
	}
}
