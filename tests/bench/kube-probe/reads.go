package main

import (
	"log"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

const (
	lists      = 3
	gets       = 1000
	warmUpGets = 100
)

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2]
}

// timeLists gives seconds. Each side's first list is parsed for the driver to check, and is not timed.
func timeLists(kubeconfig string) figures {
	const path = "/api/v1/pods?resourceVersion=0"
	type side struct {
		name   string
		client *client
		size   int64
		times  []time.Duration
	}
	sides := []*side{
		{name: "informerd", client: listener(kubeconfig, servedList)},
		{name: "direct", client: apiserver(plain)},
		{name: "gzip", client: apiserver(gzipped)},
	}
	result := figures{}
	for _, side := range sides {
		list, size := side.client.list(path)
		requireSameCipher(sides[0].client, side.client)
		side.size = size
		result[side.name+"_objects"] = float64(len(list.Items))
		for _, pod := range list.Items {
			result[side.name+"_versions"] += must(strconv.ParseFloat(pod.ResourceVersion, 64))
		}
	}
	for round := range lists {
		for turn := range sides {
			side := sides[(round+turn)%len(sides)]
			size, took := side.client.discard(path)
			// No pod changes meanwhile, but the list's own version may gain a digit.
			if size != side.size && size != side.size+1 {
				log.Fatalf("a list from %s has %d bytes, and the first had %d", side.name, size, side.size)
			}
			side.times = append(side.times, took)
		}
	}
	for _, side := range sides {
		result[side.name] = median(side.times).Seconds()
	}
	return result
}

// timeGets gives microseconds. Both sides get each pod, and take turns to be first.
func timeGets(kubeconfig string) figures {
	pods, _ := apiserver(plain).list("/api/v1/pods?limit=500")
	sides := [2]*client{listener(kubeconfig, passedOn), apiserver(plain)}
	var times [2][]time.Duration
	random := rand.New(rand.NewPCG(0, 0))
	for round := range warmUpGets + gets {
		pod := pods.Items[random.IntN(len(pods.Items))]
		path := "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name
		var sizes [2]int64
		for turn := range sides {
			side := (round + turn) % len(sides)
			size, took := sides[side].discard(path)
			sizes[side] = size
			times[side] = append(times[side], took)
		}
		if sizes[0] != sizes[1] {
			log.Fatalf("%s has %d bytes from informerd, and %d from the apiserver", path, sizes[0], sizes[1])
		}
	}
	requireSameCipher(sides[0], sides[1])
	through := float64(median(times[0][warmUpGets:]).Microseconds())
	direct := float64(median(times[1][warmUpGets:]).Microseconds())
	return figures{"informerd": through, "direct": direct, "added": through - direct}
}
