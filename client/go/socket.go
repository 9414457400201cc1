// A Unix socket that the process may not open. gRPC would wait for it as for a sidecar that is not up.

package informerd

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// A socket dials for gRPC, and fails every call while it is denied.
type socket struct {
	path string
	// denied is true if the last dial failed for lack of permission.
	denied atomic.Bool
}

func (s *socket) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(s.dial),
		grpc.WithUnaryInterceptor(s.interceptUnary),
		grpc.WithStreamInterceptor(s.interceptStream),
	}
}

func (s *socket) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", strings.TrimPrefix(address, "unix://"))
	s.denied.Store(errors.Is(err, fs.ErrPermission))
	return conn, err
}

func (s *socket) interceptUnary(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if err := s.await(ctx, conn, options); err != nil {
		return err
	}
	return invoke(ctx, method, request, reply, conn, options...)
}

func (s *socket) interceptStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := s.await(ctx, conn, options); err != nil {
		return nil, err
	}
	return open(ctx, desc, conn, method, options...)
}

// await waits for the connection as the call would. It fails only for a denied socket, and leaves
// every other failure to the call.
func (s *socket) await(ctx context.Context, conn *grpc.ClientConn, options []grpc.CallOption) error {
	for ctx.Err() == nil {
		state := conn.GetState()
		failing := state == connectivity.TransientFailure
		switch {
		case state == connectivity.Ready || state == connectivity.Shutdown:
			return nil
		case failing && s.denied.Load():
			return status.Errorf(codes.PermissionDenied, "permission denied on the socket %s: run this process as "+
				"informerd's user or in the socket's group (in a pod, set supplementalGroups)", s.path)
		case failing && slices.Contains(options, failFast):
			return nil
		}
		conn.Connect()
		// The state stays the same from one failed dial to the next, whatever their causes.
		pause, cancel := context.WithTimeout(ctx, minRetryDelay)
		conn.WaitForStateChange(pause, state)
		cancel()
	}
	return nil
}
