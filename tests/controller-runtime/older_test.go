package controllerruntime

import (
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	pb "informerd/client/go/informerdv1"
	"informerd/tests/rig"
)

// olderServer refuses the index of keys, as an informerd does that has none.
type olderServer struct{ pb.UnimplementedCacheServer }

func (olderServer) GetByIndex(request *pb.GetByIndexRequest, _ pb.Cache_GetByIndexServer) error {
	refusal, err := status.Newf(codes.InvalidArgument, "%s has no index %q", request.Resource, request.Index).
		WithDetails(&errdetails.ErrorInfo{Domain: "informerd", Reason: "UNKNOWN_INDEX"})
	if err != nil {
		return err
	}
	return refusal.Err()
}

func TestAnOlderInformerdIsAnErrorUntilItIsUpgraded(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.write("a", "1", "")
	l.serveMock(olderServer{})
	c := l.startCache()
	const advice = "too old for the controller-runtime cache, which needs the index object:key: upgrade informerd"
	wantError(t, c.Get(l.patience(), l.key("a"), &corev1.ConfigMap{}), advice)
	_, err := c.GetInformer(l.patience(), &corev1.ConfigMap{})
	wantError(t, err, advice)
	rig.Eventually(t, "the log has the advice", func() bool { return len(logged.with("v1/ConfigMap", advice)) > 0 })

	l.serve()
	rig.Equal(t, "the cache synced", c.WaitForCacheSync(l.patience()), true)
	rig.Equal(t, "the value", l.value(c, "a"), "1")
}
