package main

// The ways of being greedy. Each asks for all of a default share, and then does as little as it can,
// because it shares the cores with what is measured.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "informerd/client/go/informerdv1"
)

// A caller's default shares, and the process's default cap on connections.
const (
	maxStreams     = 2048
	maxSnapshots   = 32
	maxQueues      = 32
	maxIndexes     = 8
	maxCaches      = 32
	maxConnections = 8192
)

// firstRequestTimeout is how long informerd keeps a silent connection.
const firstRequestTimeout = 10 * time.Second

// The libraries' waits after a refusal.
const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 2 * time.Second
)

// costly is an expression that works on each object until the meter stops it. No two numbers give the
// same text, so that informerd can't share a result.
func costly(number int) string {
	return fmt.Sprintf(`lists.range(256).exists(a, lists.range(256).exists(b, lists.range(256).exists(c,
		a + b + c + %d == -size(object.metadata.name))))`, number)
}

// manyValues is an expression that gives each object that many values of its own.
func manyValues(number, count int) string {
	return fmt.Sprintf(`lists.range(%d).map(i, object.metadata.uid + '-%d-' + string(i))`, count, number)
}

type greedy struct {
	address string
	clients []client
}

// beGreedy prints a line once it has begun all its calls.
func beGreedy(address, tokenFile, way string) {
	g := greedy{address: address}
	for range 16 {
		// A fixed window keeps gRPC from reading far ahead of a stalled call.
		g.clients = append(g.clients, dialService(address, tokenFile, grpc.WithStaticStreamWindowSize(64<<10)))
	}
	g.checkCostly()
	ways := map[string]func(){
		"stalled":     func() { g.stall(maxStreams) },
		"scans":       g.scan,
		"filters":     func() { g.filter(maxStreams) },
		"indexes":     g.index,
		"queues":      g.queue,
		"caches":      g.cache,
		"connections": g.connect,
		"all": func() {
			g.cache()
			g.queue()
			g.index()
			g.scan()
			left := maxStreams - maxCaches - maxQueues - maxIndexes - maxSnapshots
			g.filter(left / 2)
			g.stall(left / 2)
			g.connect()
		},
	}
	begin, known := ways[way]
	if !known {
		log.Fatalf("there is no way %q", way)
	}
	begin()
	figures{}.print()
	must(io.Copy(io.Discard, os.Stdin))
}

// checkCostly ends the program unless the meter stops the costly expression.
func (g greedy) checkCostly() {
	var pod *pb.Object
	g.clients[0].list(&pb.ListRequest{Resource: "pods", KeysOnly: true, Limit: 1}, func(first *pb.Object) { pod = first })
	count := must(g.clients[0].Count(context.Background(), &pb.CountRequest{
		Resource: "pods", Namespace: pod.Namespace, FieldSelector: "metadata.name=" + pod.Name, Filter: costly(0),
	}))
	if failure := count.State.GetExpressions().GetFirstError(); !strings.Contains(failure, "more work than the limit") {
		log.Fatalf("the costly expression does not reach the limit on work: its error is %q", failure)
	}
}

// keep has that many calls open, and makes each again when it ends or is refused.
func (g greedy) keep(calls int, call func(ctx context.Context, c client, number int) error) {
	for number := range calls {
		go func() {
			for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
				ctx, cancel := context.WithCancel(context.Background())
				err := call(ctx, g.clients[number%len(g.clients)], number)
				cancel()
				switch status.Code(err) {
				case codes.OK:
					delay = minRetryDelay
				case codes.Unavailable, codes.Aborted, codes.ResourceExhausted:
				default:
					log.Fatal(err)
				}
				time.Sleep(delay/2 + rand.N(delay/2))
			}
		}()
	}
}

// drain reads a stream to its end.
func drain[T any](stream interface{ Recv() (T, error) }, err error) error {
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// hold reads a stream's first message, which shows that it was accepted, and then nothing for ever.
func hold[T any](stream grpc.ServerStreamingClient[T], err error) error {
	if err != nil {
		return err
	}
	if _, err := stream.Recv(); err != nil {
		return err
	}
	select {}
}

// stall holds Lists up to the share of snapshots. Of the watches, half wait for a snapshot and half
// fall behind the changes.
func (g greedy) stall(streams int) {
	g.keep(maxSnapshots, func(ctx context.Context, c client, _ int) error {
		return hold(c.List(ctx, &pb.ListRequest{Resource: "pods"}))
	})
	// The Lists must have the snapshots before the watches ask for them.
	time.Sleep(200 * time.Millisecond)
	g.keep(streams-maxSnapshots, func(ctx context.Context, c client, number int) error {
		return hold(c.Watch(ctx, &pb.WatchRequest{Resource: "pods", SkipInitial: number%2 == 0}))
	})
}

func (g greedy) scan() {
	g.keep(maxSnapshots, func(ctx context.Context, c client, number int) error {
		return drain(c.List(ctx, &pb.ListRequest{Resource: "pods", Filter: costly(number)}))
	})
}

func (g greedy) filter(streams int) {
	g.keep(streams, func(ctx context.Context, c client, number int) error {
		return drain(c.Watch(ctx, &pb.WatchRequest{Resource: "pods", SkipInitial: true, Filter: costly(number)}))
	})
}

// index asks for indexes that cost the most time and, in turn, for ones that take much memory.
func (g greedy) index() {
	g.keep(maxIndexes, func(ctx context.Context, c client, number int) error {
		expression := costly(number)
		if number%2 == 1 {
			expression = manyValues(number, 64)
		}
		request := &pb.GetByIndexRequest{Resource: "pods", Index: "cel(" + expression + ")", Values: []string{"none"}}
		return drain(c.GetByIndex(ctx, request))
	})
}

// queue joins queues in which each pod makes three keys, and finishes no item.
func (g greedy) queue() {
	g.keep(maxQueues, func(ctx context.Context, c client, number int) error {
		stream, err := c.Work(ctx)
		if err != nil {
			return err
		}
		pods := &pb.Source{Resource: "pods"}
		names := &pb.Mapping_ByPath{ByPath: &pb.ByPath{Name: "cel(" + manyValues(number, 2) + ")"}}
		join := &pb.Join{Queue: fmt.Sprint("greedy-", number), Primary: pods, Watches: []*pb.Mapping{{Source: pods, To: names}}}
		// If this fails, Recv has the cause.
		_ = stream.Send(&pb.WorkRequest{Message: &pb.WorkRequest_Join{Join: join}})
		return drain(stream, nil)
	})
}

// cache starts caches that each hold every ConfigMap, under a selector that no other one covers.
func (g greedy) cache() {
	g.keep(maxCaches, func(ctx context.Context, c client, number int) error {
		return drain(c.Watch(ctx, &pb.WatchRequest{
			Resource: "configmaps", LabelSelector: fmt.Sprint("!absent-", number), CacheSelected: true, SkipInitial: true,
		}))
	})
}

// connect opens connections that send nothing. They start evenly over the time that informerd gives
// each to speak, since opening them all again at one moment would measure this client.
func (g greedy) connect() {
	start := time.Now()
	for number := range time.Duration(maxConnections) {
		time.Sleep(time.Until(start.Add(number * firstRequestTimeout / maxConnections)))
		g.keep(1, func(context.Context, client, int) error {
			conn, err := net.Dial("tcp", g.address)
			if err != nil {
				return err
			}
			// This returns when informerd closes the connection.
			_, _ = conn.Read(make([]byte, 1))
			return conn.Close()
		})
	}
}
