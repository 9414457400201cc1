package main

import (
	"bufio"
	"context"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "informerd/client/go/informerdv1"
)

const newestPods = 20

// takeSteps lets the driver read informerd's CPU between steps. `model` must follow any change.
func takeSteps(address string, events int, informerctl, kubectl string) {
	sidecar := dialSidecar(address)
	var (
		truth    model
		watched  <-chan arrivals
		followed <-chan groups
		live     groups
	)
	sorted := []string{"get", "pods", "-A", "--no-headers", "--sort-by=.metadata.creationTimestamp"}
	for steps := bufio.NewScanner(os.Stdin); steps.Scan(); {
		result := figures{}
		switch steps.Text() {
		case "sync":
			sidecar.list(&pb.ListRequest{Resource: "pods", Limit: 1}, func(*pb.Object) {})
		case "watch":
			watched = sidecar.watchChanges(events)
		case "await-watch":
			<-watched
		case "follow":
			followed = sidecar.followRestarts(events)
		case "await-follow":
			live = <-followed
		case "model":
			truth = readModel()
		case "check-follow":
			requireEqual("the live count", live, truth.byRestarts)
		case "list":
			result = sidecar.checkList("", truth.all)
		case "filter":
			result = sidecar.checkList(restartingFilter, truth.restarting)
		case "heavy-filter":
			result = sidecar.checkList(credentialFilter, truth.withCredential)
		case "count":
			result = sidecar.checkCount(truth)
		case "informerctl":
			flags := []string{"--reverse", "--limit", strconv.Itoa(newestPods), "--address", address}
			rows, took := timeTable(informerctl, slices.Concat(sorted, flags))
			checkNewest(informerctl, rows, truth)
			result["seconds"] = took.Seconds()
		case "kubectl":
			rows, took := timeTable(kubectl, sorted)
			slices.Reverse(rows)
			checkNewest(kubectl, rows[:min(newestPods, len(rows))], truth)
			result["seconds"] = took.Seconds()
		default:
			log.Fatalf("there is no step %q", steps.Text())
		}
		result.print()
	}
}

func requireEqual[M ~map[string]V, V comparable](what string, got, want M) {
	if !maps.Equal(got, want) {
		log.Fatalf("%s differs from the apiserver's pods: it has %d entries, and they give %d", what, len(got), len(want))
	}
}

func (c client) checkList(filter string, want versions) figures {
	got := versions{}
	c.list(&pb.ListRequest{Resource: "pods", Filter: filter}, func(pod *pb.Object) {
		if pod.Json == "" || pod.Partial {
			log.Fatalf("%s came without its whole body", pod.Name)
		}
		got[pod.Namespace+"/"+pod.Name] = pod.ResourceVersion
	})
	requireEqual("the List with the filter "+strconv.Quote(filter), got, want)
	return figures{"matches": float64(len(got))}
}

func (c client) checkCount(truth model) figures {
	count := must(c.Count(context.Background(), &pb.CountRequest{Resource: "pods", GroupBy: nodePath}))
	got := groups{}
	got.update(count.Groups, count.Ungrouped)
	requireEqual("the count by node", got, truth.byNode)
	if count.Total != uint64(len(truth.all)) {
		log.Fatalf("the count's total is %d, of %d pods", count.Total, len(truth.all))
	}
	return figures{"groups": float64(len(count.Groups))}
}

func (g groups) update(changed []*pb.Group, ungrouped uint64) {
	g[""] = ungrouped
	for _, group := range changed {
		g[group.Value] = group.Count
	}
	maps.DeleteFunc(g, func(_ string, count uint64) bool { return count == 0 })
}

// sum adds up the values of all pods, which must be numbers.
func (g groups) sum() (sum int) {
	for value, count := range g {
		if value != "" {
			sum += must(strconv.Atoi(value)) * int(count)
		}
	}
	return sum
}

// followRestarts returns once a live count has its first message. The count ends when it shows that
// many more restarts, so each change must have moved a pod to another group.
func (c client) followRestarts(events int) <-chan groups {
	ctx, cancel := context.WithCancel(context.Background())
	stream := must(c.WatchCount(ctx, &pb.WatchCountRequest{Resource: "pods", GroupBy: restartsPath}))
	live := groups{}
	receive := func() {
		message := must(stream.Recv())
		if message.Complete {
			clear(live)
		}
		live.update(message.Groups, message.Ungrouped)
	}
	receive()
	goal := live.sum() + events
	done := make(chan groups, 1)
	go func() {
		defer cancel()
		for live.sum() < goal {
			receive()
		}
		done <- live
	}()
	return done
}

// timeTable runs a command, and returns the rows that it printed.
func timeTable(program string, args []string) ([]string, time.Duration) {
	command := exec.Command(program, args...)
	command.Stderr = os.Stderr
	start := time.Now()
	table := must(command.Output())
	took := time.Since(start)
	return slices.Collect(strings.Lines(string(table))), took
}

// checkNewest compares times and not names, since pods of the same second may come in any order.
func checkNewest(program string, rows []string, truth model) {
	want := slices.Sorted(maps.Values(truth.created))
	slices.Reverse(want)
	var got []int64
	for _, row := range rows {
		if cells := strings.Fields(row); len(cells) >= 2 {
			got = append(got, truth.created[cells[0]+"/"+cells[1]])
		}
	}
	if !slices.Equal(got, want[:newestPods]) {
		log.Fatalf("%s printed pods created at %v, and the newest are of %v", program, got, want[:newestPods])
	}
}
