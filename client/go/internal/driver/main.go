// Command driver is the Go library's side of the protocol in tests/conformance/README.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/code"

	informerd "informerd/client/go"
)

type line = map[string]any

type command struct {
	Op      string
	Request json.RawMessage

	Name           string
	Wrote, Deleted []body
	Error          *string
	Terminal       bool
	RequeueAfter   float64 `json:"requeue_after"`
}

type body struct {
	APIVersion, Kind string
	Metadata         struct{ Namespace, UID, ResourceVersion string }
}

func (b body) resource() string           { return b.APIVersion + "/" + b.Kind }
func (b body) GetNamespace() string       { return b.Metadata.Namespace }
func (b body) GetResourceVersion() string { return b.Metadata.ResourceVersion }

var (
	input  = json.NewDecoder(os.Stdin)
	output = log.New(os.Stdout, "", 0)
)

func main() {
	client, err := informerd.New()
	check(err)
	emit(line{"ready": true})
	for {
		var failure *informerd.Error
		if err := run(context.Background(), client, read()); errors.As(err, &failure) {
			emit(line{"error": line{"code": code.Code(failure.Code).String(), "reason": failure.Reason, "message": failure.Message}})
		} else {
			check(err)
		}
	}
}

func run(ctx context.Context, client *informerd.Client, c command) error {
	var r struct {
		informerd.Query
		informerd.WatchOptions
		Name, Index string
		Values      []string
	}
	c.decode(&r)
	switch c.Op {
	case "get":
		found, s, err := client.Get(ctx, r.Query, r.Name)
		if errors.Is(err, informerd.ErrNotFound) {
			emit(line{"absent": true})
			return nil
		}
		if err == nil {
			emit(line{"object": object(found), "state": state(s)})
		}
		return err
	case "list":
		return emitList(client.List(ctx, r.Query))
	case "get_by_index":
		return emitList(client.GetByIndex(ctx, r.Query, r.Index, r.Values...))
	case "watch":
		return watch(ctx, client, r.Query, r.WatchOptions)
	case "inform":
		return inform(ctx, client, r.Query, r.Changed)
	case "control":
		return control(ctx, client, c.queue())
	}
	return fmt.Errorf("unknown op %q", c.Op)
}

func watch(ctx context.Context, client *informerd.Client, q informerd.Query, options informerd.WatchOptions) error {
	for batch, err := range client.Watch(ctx, q, options) {
		if err != nil {
			return err
		}
		for _, e := range batch.Events {
			emit(line{"event": e.Type, "object": object(e.Object), "old_object": object(e.Old), "delete_reason": e.DeleteReason})
		}
		if batch.ResumeToken != "" {
			emit(line{"resume_token": batch.ResumeToken})
		}
	}
	return nil
}

func inform(ctx context.Context, client *informerd.Client, q informerd.Query, changed []string) error {
	informer := client.NewInformer(q, informerd.InformerOptions{
		Changed:  changed,
		OnAdd:    func(o *informerd.Object) { emit(line{"event": "add", "object": object(o)}) },
		OnUpdate: func(_, o *informerd.Object) { emit(line{"event": "update", "object": object(o)}) },
		OnDelete: func(o *informerd.Object, _ informerd.DeleteReason) {
			emit(line{"event": "delete", "object": object(o)})
		},
	})
	go func() {
		if informer.WaitForSync(ctx) == nil {
			emit(line{"event": "synced"})
		}
	}()
	return informer.Run(ctx)
}

func control(ctx context.Context, client *informerd.Client, queue informerd.Queue) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var waiting sync.Map
	go func() {
		for {
			if c := read(); c.Op == "stop" {
				stop()
				emit(line{"stopping": true})
			} else if answer, ok := waiting.LoadAndDelete(c.Name); ok {
				answer.(chan command) <- c
			}
		}
	}()
	err := client.Control(ctx, queue, func(ctx context.Context, item *informerd.Item) error {
		answer := make(chan command, 1)
		waiting.Store(item.Name, answer)
		emit(line{"item": line{
			"namespace": item.Namespace, "name": item.Name, "attempt": item.Attempt,
			"object": object(item.Object), "absent": item.Absent,
		}})
		select {
		case c := <-answer:
			return c.finish(item)
		case <-ctx.Done():
			emit(line{"cancelled": item.Name})
			return ctx.Err()
		}
	})
	if err == nil {
		emit(line{"stopped": true})
	}
	return err
}

func (c command) finish(item *informerd.Item) error {
	for _, b := range c.Wrote {
		item.Wrote(b.resource(), b)
	}
	for _, b := range c.Deleted {
		m := b.Metadata
		item.Deleted(b.resource(), &informerd.Object{Namespace: m.Namespace, UID: m.UID, ResourceVersion: m.ResourceVersion})
	}
	switch {
	case c.Error != nil && c.Terminal:
		return informerd.Terminal(errors.New(*c.Error))
	case c.Error != nil:
		return errors.New(*c.Error)
	case c.RequeueAfter > 0:
		item.RequeueAfter(seconds(c.RequeueAfter))
	}
	return nil
}

func (c command) queue() informerd.Queue {
	var queue informerd.Queue
	var rest struct {
		Queue   string
		Watches []struct {
			ByPath  *informerd.ByPath
			ByIndex *informerd.ByIndex
			Key     *informerd.Key
		}
	}
	c.decode(&queue)
	c.decode(&rest)
	queue.Name = rest.Queue
	for i, to := range rest.Watches {
		switch {
		case to.ByPath != nil:
			queue.Watches[i].To = *to.ByPath
		case to.ByIndex != nil:
			queue.Watches[i].To = *to.ByIndex
		case to.Key != nil:
			queue.Watches[i].To = *to.Key
		}
	}
	return queue
}

// decode fills the library's own structs from the request.
func (c command) decode(into any) {
	var request any
	check(json.Unmarshal(c.Request, &request))
	text, err := json.Marshal(native(request))
	check(err)
	check(json.Unmarshal(text, into))
}

// native respells a request for the library's structs: it drops the underscores from keys
// (encoding/json ignores their case), and converts durations.
func native(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = native(value[i])
		}
	case line:
		renamed := line{}
		for key, field := range value {
			if key == "max_staleness" || key == "resync_period" {
				field = seconds(field.(float64))
			}
			renamed[strings.ReplaceAll(key, "_", "")] = native(field)
		}
		return renamed
	}
	return value
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func object(o *informerd.Object) line {
	if o == nil {
		return nil
	}
	var body any
	if o.JSON != "" {
		check(o.Decode(&body))
	}
	return line{"namespace": o.Namespace, "name": o.Name, "uid": o.UID, "resource_version": o.ResourceVersion, "partial": o.Partial, "body": body}
}

func state(s informerd.State) line {
	return line{"resource_version": s.ResourceVersion, "stale": s.Stale}
}

func emitList(list *informerd.List, err error) error {
	if err != nil {
		return err
	}
	var objects []line
	for _, o := range list.Objects {
		objects = append(objects, object(o))
	}
	emit(line{"objects": objects, "state": state(list.State), "truncated": list.Truncated})
	return nil
}

func read() (c command) {
	err := input.Decode(&c)
	if err == io.EOF {
		os.Exit(0)
	}
	check(err)
	return c
}

func emit(l line) {
	text, err := json.Marshal(l)
	check(err)
	output.Printf("%s", text)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
