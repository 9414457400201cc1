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
	if c.Op == "finalizer" {
		return finalizer(c.Request)
	}
	var r struct {
		informerd.Query
		informerd.WatchOptions
		informerd.PageOptions
		Name, Index, GroupBy string
		Values               []string
		Callbacks            bool
	}
	if err := c.decode(&r); err != nil {
		return err
	}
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
	case "page":
		return emitPage(client.Page(ctx, r.Query, r.PageOptions))
	case "count":
		return emitCount(client.Count(ctx, r.Query, r.GroupBy))
	case "watch_count":
		for count, err := range client.WatchCount(ctx, r.Query, r.GroupBy) {
			if err := emitCount(count, err); err != nil {
				return err
			}
		}
		return nil
	case "watch":
		return watch(ctx, client, r.Query, r.WatchOptions)
	case "inform":
		return inform(ctx, client, r.Query, r.WatchOptions, r.Callbacks)
	case "control":
		return control(ctx, client, c)
	}
	return fmt.Errorf("unknown op %q", c.Op)
}

func finalizer(request json.RawMessage) error {
	var r struct {
		Object json.RawMessage
		Name   string
	}
	check(json.Unmarshal(request, &r))
	item, err := informerd.NewItem(r.Object)
	if err != nil {
		return err
	}
	finalizers, err := item.Object.Finalizers()
	if err != nil {
		return err
	}
	emit(line{"finalizer": line{
		"terminating": finalizers.Terminating,
		"has":         finalizers.Has(r.Name),
		"add":         json.RawMessage(finalizers.AddPatch(r.Name)),
		"remove":      json.RawMessage(finalizers.RemovePatch(r.Name)),
	}})
	return nil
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

func inform(ctx context.Context, client *informerd.Client, q informerd.Query, options informerd.WatchOptions, callbacks bool) error {
	stale := false
	informer := client.NewInformer(q, informerd.InformerOptions{
		Changed:     options.Changed,
		ChangedWhen: options.ChangedWhen,
		SkipInitial: options.SkipInitial,
		// OnState also hears of a change of the reason, which the protocol has no line for.
		OnState: func(s informerd.State) {
			if callbacks && s.Stale != stale {
				stale = s.Stale
				emit(line{"stale": stale})
			}
		},
		OnAdd:    func(o *informerd.Object) { emit(line{"event": "add", "object": object(o)}) },
		OnUpdate: func(_, o *informerd.Object) { emit(line{"event": "update", "object": object(o)}) },
		OnDelete: func(o *informerd.Object, _ informerd.DeleteReason) {
			emit(line{"event": "delete", "object": object(o)})
		},
	})
	go func() {
		if informer.WaitForSync(ctx) == nil {
			emit(line{"event": "synced", "expressions": expressions(informer.Expressions())})
		}
	}()
	return informer.Run(ctx)
}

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
	return line{"resource_version": s.ResourceVersion, "stale": s.Stale, "consistent": s.Consistent, "expressions": expressions(s.Expressions)}
}

func expressions(report *informerd.ExpressionReport) line {
	if report == nil {
		return nil
	}
	return line{"errors": report.Errors, "first_error": report.FirstError}
}

func objects(all []*informerd.Object) (lines []line) {
	for _, o := range all {
		lines = append(lines, object(o))
	}
	return lines
}

func emitPage(page *informerd.Page, err error) error {
	if err != nil {
		return err
	}
	emit(line{"objects": objects(page.Objects), "state": state(page.State), "total": page.Total, "next_page_token": page.NextPageToken})
	return nil
}

func emitCount(count informerd.Count, err error) error {
	if err != nil {
		return err
	}
	var groups []line
	for _, group := range count.Groups {
		groups = append(groups, line{"value": group.Value, "count": group.Count})
	}
	emit(line{"count": line{"total": count.Total, "groups": groups, "ungrouped": count.Ungrouped, "stale": count.Stale}, "state": state(count.State)})
	return nil
}

func emitList(list *informerd.List, err error) error {
	if err != nil {
		return err
	}
	emit(line{"objects": objects(list.Objects), "state": state(list.State), "truncated": list.Truncated, "list_token": list.ResumeToken})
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
