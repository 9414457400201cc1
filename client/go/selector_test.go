package informerd

import (
	"errors"
	"strings"
	"testing"
)

func TestFormatSelectorRefusesWhatIsNoLabelSelector(t *testing.T) {
	for want, selector := range map[string]any{
		"it is nil":           (*labelSelector)(nil),
		`unknown field "app"`: map[string]string{"app": "web"},
		"want an object":      "app=web",
	} {
		text, err := FormatSelector(selector)
		if !errors.Is(err, ErrInvalidArgument) || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %q, %v", want, text, err)
		}
	}
}
