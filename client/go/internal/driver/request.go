// Requests, respelled for the library's structs.

package main

import (
	"encoding/json"
	"strings"
	"time"

	informerd "informerd/client/go"
)

// decode fills the library's own structs from the request. It fails if the library refuses a selector.
func (c command) decode(into any) error {
	var request any
	check(json.Unmarshal(c.Request, &request))
	request, err := native("", request)
	if err != nil {
		return err
	}
	text, err := json.Marshal(request)
	check(err)
	return json.Unmarshal(text, into)
}

// native respells the value of a field. It drops the underscores from keys (encoding/json ignores
// their case), and converts durations, selector objects and lists of paths.
func native(field string, value any) (_ any, err error) {
	switch value := value.(type) {
	case float64:
		switch field {
		case "max_staleness", "resync_period", "item_timeout", "debounce", "initial", "max":
			return seconds(value), nil
		}
	case []any:
		if field == "index" {
			var paths []string
			for _, path := range value {
				paths = append(paths, path.(string))
			}
			return informerd.Paths(paths...), nil
		}
		for i := range value {
			if value[i], err = native(field, value[i]); err != nil {
				return nil, err
			}
		}
	case line:
		if field == "label_selector" {
			return informerd.FormatSelector(value)
		}
		renamed := line{}
		for key, each := range value {
			if renamed[strings.ReplaceAll(key, "_", "")], err = native(key, each); err != nil {
				return nil, err
			}
		}
		return renamed, nil
	}
	return value, nil
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
