package controllerruntime

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// silentServer passes the probe, and then answers no watch. So does an informerd that stops just
// after the probe, because the next call waits for it to come back.
type silentServer struct{ pb.UnimplementedCacheServer }

func (silentServer) GetByIndex(_ *pb.GetByIndexRequest, stream pb.Cache_GetByIndexServer) error {
	return stream.Send(&pb.GetByIndexResponse{State: &pb.State{}})
}

func (silentServer) Watch(_ *pb.WatchRequest, stream pb.Cache_WatchServer) error {
	<-stream.Context().Done()
	return nil
}

func TestAWatchThatGetsNoAnswerIsReportedAndTriedAgain(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("a", "1", "")
	l.serveMock(silentServer{})
	c := l.startCache()
	rig.Eventually(t, "the log has the advice", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		err := c.Get(ctx, l.key("a"), &corev1.ConfigMap{})
		rig.Equal(t, "the error has the advice", strings.Contains(err.Error(), "INFORMERD_ADDRESS"), true)
		return len(logged.with(l.namespace, "no answer yet")) > 0
	})
	l.serve()
	rig.Equal(t, "the value", l.value(c, "a"), "1")
}
