// The op "control".

package main

import (
	"context"
	"errors"
	"sync"

	informerd "informerd/client/go"
)

// A join holds what the request of "control" has beyond the fields of [informerd.Queue].
type join struct {
	Queue               string
	Callbacks, Stubborn bool
	Watches             []struct {
		ByPath     *informerd.ByPath
		ByIndex    *informerd.ByIndex
		BySelector *informerd.BySelector
		Key        *informerd.Key
	}
}

func (j join) complete(queue *informerd.Queue) {
	queue.Name = j.Queue
	if j.Callbacks {
		queue.OnLeading = func(leading bool) { emit(line{"leading": leading}) }
	}
	for i, to := range j.Watches {
		switch {
		case to.ByPath != nil:
			queue.Watches[i].To = *to.ByPath
		case to.ByIndex != nil:
			queue.Watches[i].To = *to.ByIndex
		case to.BySelector != nil:
			queue.Watches[i].To = *to.BySelector
		case to.Key != nil:
			queue.Watches[i].To = *to.Key
		}
	}
}

func control(ctx context.Context, client *informerd.Client, c command) error {
	var queue informerd.Queue
	var rest join
	if err := errors.Join(c.decode(&queue), c.decode(&rest)); err != nil {
		return err
	}
	rest.complete(&queue)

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
		if rest.Stubborn {
			ctx = context.WithoutCancel(ctx)
		}
		answer := make(chan command, 1)
		waiting.Store(item.Name, answer)
		emitItem(item)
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

func emitItem(item *informerd.Item) {
	var triggers []line
	for _, t := range item.Triggers {
		triggers = append(triggers, line{"cause": t.Cause, "source": t.Source, "resource": t.Resource, "namespace": t.Namespace, "name": t.Name})
	}
	emit(line{"item": line{
		"namespace": item.Namespace, "name": item.Name, "attempt": item.Attempt,
		"object": object(item.Object), "absent": item.Absent,
		"triggers": triggers, "more_triggers": item.MoreTriggers,
	}})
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
