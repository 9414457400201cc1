// When and how soon a watch or a controller opens its stream again.

package informerd

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
)

const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 2 * time.Second
)

// failFast makes a call return when its dial fails, so that reconnect can log the cause. Waiting
// inside gRPC would hide a wrong address or CA for ever.
var failFast = grpc.WaitForReady(false)

// reconnect runs session again and again, until ctx ends (nil) or an error is final. A session
// reports whether informerd accepted its stream.
func (c *Client) reconnect(ctx context.Context, log *slog.Logger, session func() (accepted bool, err error)) error {
	delay := minRetryDelay
	reported := ""
	for ctx.Err() == nil {
		accepted, err := session()
		if ctx.Err() != nil {
			break
		}
		if !transient(err) || c.conn.GetState() == connectivity.Shutdown {
			return err
		}
		if accepted {
			delay = minRetryDelay
			reported = ""
		}
		if err.Error() != reported {
			reported = err.Error()
			log.Warn("waiting for informerd", "error", err)
		}
		select {
		case <-time.After(delay/2 + rand.N(delay/2)):
		case <-ctx.Done():
		}
		delay = min(2*delay, maxRetryDelay)
	}
	return nil
}

func transient(err error) bool {
	var e *Error
	if !errors.As(err, &e) {
		return false
	}
	switch e.Code {
	case codes.Unavailable, codes.Aborted, codes.ResourceExhausted:
		return true
	case codes.Internal, codes.Unknown, codes.Canceled, codes.DeadlineExceeded:
		// Without a reason from informerd, these codes come from a reset stream or a proxy.
		return e.Reason == ""
	default:
		return false
	}
}
