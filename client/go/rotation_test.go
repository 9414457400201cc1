package informerd

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	pb "informerd/client/go/informerdv1"
)

// flakyStatus fails its first call.
type flakyStatus struct {
	pb.CacheClient
	calls atomic.Int32
}

func (f *flakyStatus) Status(context.Context, *pb.StatusRequest, ...grpc.CallOption) (*pb.StatusResponse, error) {
	if f.calls.Add(1) == 1 {
		return nil, errors.New("not now")
	}
	return &pb.StatusResponse{}, nil
}

// synctest has a clock of its own, and fails a test that leaves a goroutine behind.
func TestANewTokenIsShownOnceWhileAStreamIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/token"
		cache := &flakyStatus{}
		leadsTo := func(token string, want int32) {
			t.Helper()
			if err := os.WriteFile(path, []byte(token), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			if got := cache.calls.Load(); got != want {
				t.Fatalf("after the token %s: %d calls in all, want %d", token, got, want)
			}
		}
		r := &rotation{file: &tokenFile{path: path}, cache: cache}
		leadsTo("first", 0)
		releaseOne := r.follow()
		releaseOther := r.follow()
		leadsTo("first", 0)
		leadsTo("second", 2)
		releaseOne()
		leadsTo("third", 3)
		releaseOther()
		leadsTo("fourth", 3)
	})
}
