// Credentials that are read from their files at each use, so that rotation needs no restart.

package informerd

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"

	"google.golang.org/grpc/credentials"
)

type rotatingTLS struct {
	credentials.TransportCredentials
	caFile string
}

func newRotatingTLS(caFile string) (credentials.TransportCredentials, error) {
	current, err := credentials.NewClientTLSFromFile(caFile, "")
	if err != nil {
		return nil, fmt.Errorf("read the CA file %s: %w", caFile, err)
	}
	return rotatingTLS{current, caFile}, nil
}

func (r rotatingTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	current, err := credentials.NewClientTLSFromFile(r.caFile, "")
	if err != nil {
		return nil, nil, fmt.Errorf("read the CA file %s: %w", r.caFile, err)
	}
	return current.ClientHandshake(ctx, authority, conn)
}

func (r rotatingTLS) Clone() credentials.TransportCredentials { return r }

// A tokenFile keeps its last good token while the file is missing or empty, as during a rotation.
type tokenFile struct {
	path string
	log  *slog.Logger

	mu      sync.Mutex
	last    string
	failing bool
}

func (f *tokenFile) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := f.read()
	if err != nil {
		return nil, err
	}
	return map[string]string{"authorization": "Bearer " + token}, nil
}

func (f *tokenFile) read() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	content, err := os.ReadFile(f.path)
	switch token := strings.TrimSpace(string(content)); {
	case err == nil && token != "":
		f.last = token
		f.failing = false
	case err != nil && f.last == "":
		return "", fmt.Errorf("read the token file: %w", err)
	case !f.failing:
		f.failing = true
		f.log.Warn("the token file holds no token; using what it held before", "path", f.path, "error", err)
	}
	return f.last, nil
}

// RequireTransportSecurity lets a token cross a Unix socket. New refuses plaintext TCP.
func (*tokenFile) RequireTransportSecurity() bool { return false }
