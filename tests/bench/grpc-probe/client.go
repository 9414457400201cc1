package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	pb "informerd/client/go/informerdv1"
)

// patience bounds a call that should end. It also lets the call wait for a long first sync.
const patience = 3 * time.Minute

func apiserver() *kubernetes.Clientset {
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.QPS = -1
	config.DisableCompression = true
	return must(kubernetes.NewForConfig(config))
}

// A client is one connection to informerd. It has the bare stubs, since the library would hide a
// refusal and read ahead.
type client struct {
	pb.CacheClient
	pb.QueryClient
	pb.QueueClient
}

func dial(address string, options ...grpc.DialOption) client {
	options = append(options, grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	conn := must(grpc.NewClient(address, options...))
	return client{pb.NewCacheClient(conn), pb.NewQueryClient(conn), pb.NewQueueClient(conn)}
}

func dialSidecar(address string) client {
	return dial(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// dialService trusts the certificate that is beside the token's file.
func dialService(address, tokenFile string, options ...grpc.DialOption) client {
	trusted := must(credentials.NewClientTLSFromFile(filepath.Join(filepath.Dir(tokenFile), certificateFile), ""))
	token := bearer(must(os.ReadFile(tokenFile)))
	return dial(address, append(options, grpc.WithTransportCredentials(trusted), grpc.WithPerRPCCredentials(token))...)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return true }

// list calls visit for each object of a List.
func (c client) list(request *pb.ListRequest, visit func(*pb.Object)) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	stream := must(c.List(ctx, request))
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		if report := message.State.GetExpressions(); report.GetErrors() > 0 {
			log.Fatalf("the filter failed: %s", report.FirstError)
		}
		for _, object := range message.Objects {
			visit(object)
		}
	}
}

// arrivals says when the event with each resource version came.
type arrivals map[string]time.Time

// watchChanges returns once a watch of all pods is open. The watch ends after that many changes.
func (c client) watchChanges(events int) <-chan arrivals {
	ctx, cancel := context.WithCancel(context.Background())
	stream := must(c.Watch(ctx, &pb.WatchRequest{Resource: "pods", SkipInitial: true}))
	next := func(expected pb.Event_Type) []*pb.Event {
		events := must(stream.Recv()).Events
		for _, event := range events {
			if event.Type != expected {
				log.Fatalf("a watch got %s in place of %s", event.Type, expected)
			}
		}
		return events
	}
	for len(next(pb.Event_SYNCED)) == 0 {
	}
	done := make(chan arrivals, 1)
	go func() {
		defer cancel()
		seen := arrivals{}
		for len(seen) < events {
			for _, event := range next(pb.Event_MODIFIED) {
				seen[event.Object.ResourceVersion] = time.Now()
			}
		}
		done <- seen
	}()
	return done
}
