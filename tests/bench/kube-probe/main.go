// Command kube-probe sends the same requests to the apiserver and to informerd's Kubernetes API
// listener, and prints its figures as a line of JSON. It fails if a reply does not come from where
// the measure assumes.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
)

const usage = `usage: kube-probe COMMAND
  list LISTENER      time lists of all pods at version 0, and print what each side listed
  get LISTENER       time GETs of single pods, which the listener passes on
  watch N [LISTENER] open N watches of pods; print a line then, and one when each has had an event
  open               print how many watches of pods the apiserver has open
LISTENER is a kubeconfig for informerd. KUBECONFIG names the one for the apiserver.`

type figures map[string]float64

func (f figures) print() { fmt.Println(string(must(json.Marshal(f)))) }

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if os.Getenv("TESTENV_APISERVER_PID") == "" {
		log.Fatal("TESTENV_APISERVER_PID is not set: run this under testenv")
	}
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "list":
		timeLists(args[1]).print()
	case len(args) == 2 && args[0] == "get":
		timeGets(args[1]).print()
	case len(args) == 2 && args[0] == "watch":
		holdWatches(must(strconv.Atoi(args[1])), func() *client { return apiserver(plain) })
	case len(args) == 3 && args[0] == "watch":
		holdWatches(must(strconv.Atoi(args[1])), func() *client { return listener(args[2], servedWatch) })
	case len(args) == 1 && args[0] == "open":
		figures{"watches": openWatches()}.print()
	default:
		log.Fatal(usage)
	}
}
