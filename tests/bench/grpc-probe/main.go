// Command grpc-probe calls informerd's gRPC API for the sections `questions` and `tenants`, and prints
// its figures as lines of JSON. It fails on a wrong answer.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strconv"
)

const usage = `usage: grpc-probe COMMAND
  questions ADDRESS EVENTS INFORMERCTL KUBECTL
                            take the step that each line of standard input names, and print a line
  credentials DIR           write a certificate, and the tokens of two ServiceAccounts
  victim ADDRESS TOKEN EVENTS RATE
                            print a line, then time that many events, and as many Gets at that rate
  greedy ADDRESS TOKEN WAY  be greedy in that way until standard input ends
TOKEN is a file that credentials wrote. KUBECONFIG names the apiserver.`

type figures map[string]float64

func (f figures) print() { fmt.Println(string(must(json.Marshal(f)))) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	if os.Getenv("TESTENV_APISERVER_PID") == "" {
		log.Fatal("TESTENV_APISERVER_PID is not set: run this under testenv")
	}
	switch args := os.Args[1:]; {
	case len(args) == 5 && args[0] == "questions":
		takeSteps(args[1], must(strconv.Atoi(args[2])), args[3], args[4])
	case len(args) == 2 && args[0] == "credentials":
		writeCredentials(args[1])
		figures{}.print()
	case len(args) == 5 && args[0] == "victim":
		timeVictim(dialService(args[1], args[2]), must(strconv.Atoi(args[3])), must(strconv.Atoi(args[4]))).print()
	case len(args) == 4 && args[0] == "greedy":
		beGreedy(args[1], args[2], args[3])
	default:
		log.Fatal(usage)
	}
}
