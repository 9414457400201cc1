// What a reply must confirm. An older informerd ignores the options that it does not know.

package informerd

import "log/slog"

// checkConfirmed fails if informerd ignored Consistent or Filter.
func (q Query) checkConfirmed(state State) error {
	switch {
	case q.Consistent && !state.Consistent:
		return serverTooOld("Query.Consistent")
	case q.Filter != "" && state.Expressions == nil:
		return serverTooOld("Query.Filter")
	default:
		return nil
	}
}

// checkConfirmed fails if informerd ignored ChangedWhen.
func (o WatchOptions) checkConfirmed(state State) error {
	if o.ChangedWhen != "" && state.Expressions == nil {
		return serverTooOld("ChangedWhen")
	}
	return nil
}

// checkAnswer checks the last state of a read, and warns if an expression failed.
func (c *Client) checkAnswer(q Query, state State) error {
	if state.Expressions != nil {
		c.warningFor(q).observe(state)
	}
	return q.checkConfirmed(state)
}

// An expressionWarning logs the first failure of an expression, once for a call, a watch or a
// controller.
type expressionWarning struct {
	log    *slog.Logger
	logged bool
}

func (c *Client) warningFor(q Query) *expressionWarning {
	return &expressionWarning{log: c.log.With("resource", q.Resource)}
}

func (w *expressionWarning) observe(state State) {
	if state.Expressions != nil {
		w.report(state.Expressions.FirstError)
	}
}

// report takes an empty failure for none.
func (w *expressionWarning) report(failure string) {
	if w.logged || failure == "" {
		return
	}
	w.logged = true
	w.log.Warn("an expression failed", "error", failure)
}
