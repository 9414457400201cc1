package informerd

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func absentSidecar(t *testing.T) *Client {
	t.Helper()
	return connect(t, "unix://"+t.TempDir()+"/absent")
}

func TestBadSettingsAreRefusedWithTheirCause(t *testing.T) {
	missing := t.TempDir() + "/missing"
	for _, test := range []struct{ address, ca, token, want string }{
		{address: "localhost", want: "neither host:port nor unix:///path"},
		{address: "http://localhost", want: "neither host:port nor unix:///path"},
		{address: "unix://relative", want: "neither host:port nor unix:///path"},
		{address: "localhost:1", token: missing, want: "never sent over plaintext"},
		{address: "localhost:1", ca: missing, want: "read the CA file " + missing},
	} {
		_, err := New(WithAddress(test.address), WithCAFile(test.ca), WithTokenFile(test.token))
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestTheLastGoodTokenOutlastsItsFile(t *testing.T) {
	path := t.TempDir() + "/token"
	client := connect(t, serve(t), WithTokenFile(path))
	if _, _, err := client.Get(t.Context(), Query{}, "a"); !errors.Is(err, ErrUnauthenticated) {
		t.Errorf("with no token yet, got %v", err)
	}
	sends := func(want string, change error) {
		t.Helper()
		echo, _, err := client.Get(t.Context(), Query{}, "a")
		if err := errors.Join(change, err); err != nil || echo.Name != "Bearer "+want {
			t.Fatalf("want %s, got %+v, %v", want, echo, err)
		}
	}
	sends("first", os.WriteFile(path, []byte("first\n"), 0o600))
	sends("first", os.WriteFile(path, nil, 0o600))
	sends("first", os.Remove(path))
	sends("second", os.WriteFile(path, []byte("second"), 0o600))
}

func TestWaitingForASidecarEndsWithTheContext(t *testing.T) {
	client := absentSidecar(t)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := client.Control(ctx, Queue{}, nil); err != nil {
		t.Errorf("Control: %v", err)
	}
	if _, _, err := client.Get(ctx, Query{}, "a"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Get: %v", err)
	}
	informer := client.NewInformer(Query{}, InformerOptions{})
	if err := informer.Run(ctx); err != nil {
		t.Errorf("Run: %v", err)
	}
	if informer.WaitForSync(t.Context()) == nil {
		t.Error("an informer that never connected has synced")
	}
}

func TestClosingTheClientEndsItsLoops(t *testing.T) {
	client := absentSidecar(t)
	informer := client.NewInformer(Query{}, InformerOptions{})
	ended := make(chan error)
	go func() { ended <- informer.Run(t.Context()) }()
	client.Close()
	if err := <-ended; err == nil || informer.WaitForSync(t.Context()) != err {
		t.Errorf("Run and WaitForSync must return one error, got %v", err)
	}
}

func TestDecodeKeepsLargeIntegers(t *testing.T) {
	var body map[string]any
	err := (&Object{JSON: `{"n": 9007199254740993}`}).Decode(&body)
	if err != nil || body["n"] != json.Number("9007199254740993") {
		t.Errorf("got %v, %v", body, err)
	}
}
