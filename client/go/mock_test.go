package informerd

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pb "informerd/client/go/informerdv1"
)

// mock stands in for a sidecar, where a test needs what a real one does not do.
type mock struct {
	pb.UnimplementedCacheServer
	pb.UnimplementedQueueServer
}

// Get answers with an object that is named for the call's token.
func (mock) Get(ctx context.Context, _ *pb.GetRequest) (*pb.GetResponse, error) {
	object := &pb.Object{}
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		object.Name = values[0]
	}
	return &pb.GetResponse{Object: object}, nil
}

// Watch ends after one message.
func (mock) Watch(_ *pb.WatchRequest, stream pb.Cache_WatchServer) error {
	return stream.Send(&pb.WatchResponse{State: &pb.State{ResourceVersion: "7"}})
}

// Work accepts the join, hands out one item, and never ends the stream.
func (mock) Work(stream pb.Queue_WorkServer) error {
	_ = stream.Send(&pb.WorkResponse{})
	_ = stream.Send(&pb.WorkResponse{Items: []*pb.Item{{Id: 1}}})
	<-stream.Context().Done()
	return nil
}

// serve starts a mock, and returns its address.
func serve(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("unix", t.TempDir()+"/s")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterCacheServer(server, mock{})
	pb.RegisterQueueServer(server, mock{})
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	return "unix://" + listener.Addr().String()
}

func connect(t *testing.T, address string, options ...Option) *Client {
	t.Helper()
	plain := []Option{WithAddress(address), WithCAFile(""), WithTokenFile(""), WithLogger(slog.New(slog.DiscardHandler))}
	client, err := New(append(plain, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}
