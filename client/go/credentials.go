// Credentials that are read from their files at each use, so that rotation needs no restart.

package informerd

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"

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

type tokenFile string

func (path tokenFile) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := os.ReadFile(string(path))
	if err != nil {
		return nil, fmt.Errorf("read the token file: %w", err)
	}
	return map[string]string{"authorization": "Bearer " + strings.TrimSpace(string(token))}, nil
}

// RequireTransportSecurity lets a token cross a Unix socket. New refuses plaintext TCP.
func (tokenFile) RequireTransportSecurity() bool { return false }
