// Package informerd is the Go client of informerd, a sidecar that caches Kubernetes resources
// and serves work queues over gRPC.
//
// A [Client] reads the cache ([Client.Get], [Client.List], [Client.GetByIndex], [Client.Watch]),
// counts and sorts it ([Client.Count], [Client.WatchCount], [Client.Page]), follows it through
// reconnects ([Informer]) and runs controllers ([Client.Control]). It keeps no object and never writes
// to the cluster: use your usual Kubernetes client for that.
package informerd

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "informerd/client/go/informerdv1"
)

const (
	defaultAddress = "127.0.0.1:7411"
	// The largest legal objects exceed gRPC's default of 4 MiB.
	maxMessageBytes = 64 << 20
)

// A Client is a connection to informerd. It is safe for concurrent use.
//
// A call waits for a sidecar that is not up, until its context ends.
type Client struct {
	conn     *grpc.ClientConn
	cache    pb.CacheClient
	query    pb.QueryClient
	queue    pb.QueueClient
	rotation *rotation
	log      *slog.Logger
}

// An Option replaces a setting that [New] would take from the environment.
type Option func(*settings)

type settings struct {
	address, caFile, tokenFile string
	log                        *slog.Logger
}

// WithAddress sets the address, "host:port" or "unix:///path", in place of INFORMERD_ADDRESS.
func WithAddress(address string) Option { return func(s *settings) { s.address = address } }

// WithCAFile turns TLS on, in place of INFORMERD_CA_FILE. The file is read for each connection.
func WithCAFile(path string) Option { return func(s *settings) { s.caFile = path } }

// WithTokenFile names a bearer token, in place of INFORMERD_TOKEN_FILE. The file is read for
// each call, and every 5 s while a stream is open. While it is missing or empty, the last token that
// it held is sent.
func WithTokenFile(path string) Option { return func(s *settings) { s.tokenFile = path } }

// WithLogger sets where informers and controllers report reconnects, failed items and changes of
// leadership, in place of [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// New returns a client for INFORMERD_ADDRESS, or else 127.0.0.1:7411. It connects on first use.
func New(options ...Option) (*Client, error) {
	s := settings{
		address:   os.Getenv("INFORMERD_ADDRESS"),
		caFile:    os.Getenv("INFORMERD_CA_FILE"),
		tokenFile: os.Getenv("INFORMERD_TOKEN_FILE"),
	}
	for _, option := range options {
		option(&s)
	}
	s.log = cmp.Or(s.log, slog.Default())
	var token *tokenFile
	if s.tokenFile != "" {
		token = &tokenFile{path: s.tokenFile, log: s.log}
	}
	conn, err := s.dial(token)
	if err != nil {
		return nil, fmt.Errorf("informerd: %w", err)
	}
	cache := pb.NewCacheClient(conn)
	return &Client{
		conn: conn, cache: cache, query: pb.NewQueryClient(conn), queue: pb.NewQueueClient(conn),
		rotation: &rotation{file: token, cache: cache}, log: s.log,
	}, nil
}

func (s settings) dial(token *tokenFile) (*grpc.ClientConn, error) {
	target := cmp.Or(s.address, defaultAddress)
	if !strings.HasPrefix(target, "unix:///") {
		if _, port, err := net.SplitHostPort(target); err != nil || port == "" || strings.Contains(target, "/") {
			return nil, fmt.Errorf("the address %q is neither host:port nor unix:///path", target)
		}
		if s.tokenFile != "" && s.caFile == "" {
			return nil, fmt.Errorf("a token is never sent over plaintext TCP: name a CA file for %s (INFORMERD_CA_FILE)", target)
		}
		// The name is looked up at each dial; gRPC's own resolver would keep it for 30 s.
		target = "passthrough:///" + target
	}

	transport := insecure.NewCredentials()
	if s.caFile != "" {
		var err error
		if transport, err = newRotatingTLS(s.caFile); err != nil {
			return nil, err
		}
	}
	// gRPC's default backoff grows to two minutes, but a sidecar is back in seconds.
	redial := backoff.DefaultConfig
	redial.BaseDelay, redial.MaxDelay = minRetryDelay, maxRetryDelay
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: redial, MinConnectTimeout: 20 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
	}
	if token != nil {
		options = append(options, grpc.WithPerRPCCredentials(token))
	}
	if path, isSocket := strings.CutPrefix(target, "unix://"); isSocket {
		options = append(options, (&socket{path: path}).dialOptions()...)
	}
	return grpc.NewClient(target, options...)
}

// Close ends the connection and every call on it.
func (c *Client) Close() error { return c.conn.Close() }

// Status reports what is cached and queued, and what is wrong.
func (c *Client) Status(ctx context.Context) (*pb.StatusResponse, error) {
	reply, err := c.cache.Status(ctx, &pb.StatusRequest{})
	return reply, fromStatus(err)
}
