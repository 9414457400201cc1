package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "informerd/client/go/informerdv1"
)

const (
	victimPatience = 20 * time.Second
	getTimeout     = 5 * time.Second
	victimPods     = 100
	catchUp        = 250 * time.Millisecond
)

// timeVictim gives microseconds. An event's delay is how much later it comes from informerd than
// from the apiserver.
func timeVictim(service client, events, rate int) figures {
	opening := time.AfterFunc(victimPatience, func() { log.Fatalf("the victim could not start in %s", victimPatience) })
	service.awaitAnswer()
	var pods []*pb.Object
	service.list(&pb.ListRequest{Resource: "pods", KeysOnly: true, Limit: victimPods}, func(pod *pb.Object) {
		pods = append(pods, pod)
	})
	// Any review of the caller's access is then in informerd's cache.
	for _, pod := range pods {
		check(service.get(pod))
	}
	started, direct := watchApiserver(events)
	relayed := service.watchChanges(events)
	opening.Stop()
	figures{}.print()

	<-started
	gets, failed := service.timeGets(pods, events, time.Second/time.Duration(rate))
	first := <-direct
	time.AfterFunc(victimPatience, func() { log.Fatalf("events are over %s late", victimPatience) })
	second := <-relayed
	var delays []time.Duration
	for version, at := range first {
		later, found := second[version]
		if !found {
			log.Fatalf("informerd left out the event of version %s", version)
		}
		delays = append(delays, max(0, later.Sub(at)))
	}
	if len(delays) < events/2 {
		log.Fatalf("the apiserver sent only %d of %d events in time", len(delays), events)
	}
	return figures{
		"get_p50": percentile(gets, 50), "get": percentile(gets, 99), "failed": float64(failed),
		"delay_p50": percentile(delays, 50), "delay": percentile(delays, 99), "events": float64(len(delays)),
	}
}

// awaitAnswer calls again after a refusal or a timeout, as a library does.
func (c client) awaitAnswer() {
	for {
		_, err := c.Status(context.Background(), &pb.StatusRequest{})
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			check(err)
			return
		}
		log.Printf("the victim's first call failed: %v", err)
		time.Sleep(minRetryDelay)
	}
}

func percentile(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return float64(times[len(times)*percent/100].Microseconds())
}

func (c client) get(pod *pb.Object) error {
	ctx, cancel := context.WithTimeout(context.Background(), getTimeout)
	defer cancel()
	reply, err := c.Get(ctx, &pb.GetRequest{Resource: "pods", Namespace: pod.Namespace, Name: pod.Name})
	if err == nil && (reply.Object.GetUid() != pod.Uid || reply.Object.GetJson() == "") {
		log.Fatalf("a Get of %s gave another pod, or no body", pod.Name)
	}
	return err
}

// timeGets starts each Get on time, whether or not the last has ended. Otherwise a long pause of the
// server would be a single sample.
func (c client) timeGets(pods []*pb.Object, count int, interval time.Duration) (times []time.Duration, failed int) {
	times = make([]time.Duration, count)
	errs := make([]error, count)
	random := rand.New(rand.NewPCG(0, 0))
	var calls sync.WaitGroup
	start := time.Now()
	for i := range count {
		// The random part keeps the Gets out of step with the changes.
		offset := time.Duration(random.Int64N(int64(interval)))
		time.Sleep(time.Until(start.Add(time.Duration(i)*interval + offset)))
		pod := pods[random.IntN(len(pods))]
		calls.Go(func() {
			sent := time.Now()
			errs[i] = c.get(pod)
			times[i] = time.Since(sent)
		})
	}
	calls.Wait()
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) > 0 {
		log.Printf("%d Gets failed, the first with: %v", len(errs), errs[0])
	}
	return times, len(errs)
}

// watchApiserver returns once its watch is open. The first channel closes at the first event.
//
// An apiserver that is short of CPU may cut the watch. The events that it then sends late would hide
// informerd's delay, so those of the catchUp after a cut are left out.
func watchApiserver(events int) (<-chan struct{}, <-chan arrivals) {
	ctx, api := context.Background(), apiserver().CoreV1()
	version := must(api.Pods("").List(ctx, metav1.ListOptions{Limit: 1})).ResourceVersion
	open := func() *bufio.Reader {
		request := api.RESTClient().Get().Resource("pods").Param("watch", "true").Param("resourceVersion", version)
		return bufio.NewReader(must(request.SetHeader("Accept", "application/json").Stream(ctx)))
	}
	body := open()
	started, done := make(chan struct{}), make(chan arrivals, 1)
	go func() {
		seen := arrivals{}
		var caughtUp time.Time
		for count := range events {
			line, err := body.ReadBytes('\n')
			for errors.Is(err, io.EOF) {
				body = open()
				caughtUp = time.Now().Add(catchUp)
				line, err = body.ReadBytes('\n')
			}
			now := time.Now()
			check(err)
			if count == 0 {
				close(started)
			}
			version = changedVersion(line)
			if now.After(caughtUp) {
				seen[version] = now
			}
		}
		done <- seen
	}()
	return started, done
}

// changedVersion finds the resource version in an event without the cost of parsing it.
func changedVersion(event []byte) string {
	if !bytes.HasPrefix(event, []byte(`{"type":"MODIFIED"`)) {
		log.Fatalf("the apiserver sent %.40q in place of a change", event)
	}
	_, rest, _ := bytes.Cut(event, []byte(`"resourceVersion":"`))
	version, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(version)
}
