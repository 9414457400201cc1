package dropin

import (
	"bufio"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"informerd/tests/rig"
)

// kubectl uses the kubeconfig that informerd wrote.
func (l *lab) kubectl(args ...string) *exec.Cmd {
	return l.command(l.path("written"), "kubectl", append([]string{"--namespace=" + l.namespace}, args...)...)
}

// run runs kubectl to its end, and returns its output and its log of the replies' headers.
func (l *lab) run(args ...string) (output, log string) {
	l.t.Helper()
	var stderr strings.Builder
	cmd := l.kubectl(append(args, "-v=8", "--request-timeout="+patience.String())...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		l.t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout), stderr.String()
}

func TestKubectlWritesAndListsInPages(t *testing.T) {
	l := newLab(t, "kubectl-get", "--cache=roles")
	_, log := l.run("create", "role", "role-000", "--verb=get", "--resource=pods")
	rig.Equal(t, "the write was passed on", strings.Contains(log, "informerd; fwd=bypass; detail=write"), true)
	// A list of 256 objects or fewer would be passed on.
	want := "role-000"
	for i := 1; i < 260; i++ {
		name := fmt.Sprintf("role-%03d", i)
		l.Create(t, rbac+"/namespaces/kubectl-get/roles", "metadata: {name: "+name+"}")
		want += " " + name
	}

	l.until("the cache serves the pages of a list", func() bool {
		names, log := l.run("get", "roles", "--chunk-size=100", "--output=jsonpath={.items[*].metadata.name}")
		rig.Equal(t, "names", names, want)
		return strings.Count(log, "informerd; hit; detail=list") == 1 &&
			strings.Count(log, "informerd; hit; detail=continue") == 2
	})
	table, log := l.run("get", "roles")
	rig.Equal(t, "lines of the table", strings.Count(table, "\n"), 261)
	rig.Equal(t, "the table was passed on", strings.Contains(log, "informerd; fwd=bypass; detail=format"), true)
}

// `kubectl get --watch` ends with its first watch. `kubectl wait` has an informer, which goes on.
func TestKubectlWatchesAndWaitsAcrossRestarts(t *testing.T) {
	l := newLab(t, "kubectl-watch", "--cache=configmaps")
	s := l.configMapScenario(nil)
	s.put("kept")

	watcher, events := l.servedWatch("get", "configmaps", "--selector=value", "--watch",
		`--output=jsonpath={.metadata.name} {.metadata.labels.value}{"\n"}`)
	s.put("kept")
	s.put("new")
	l.untilEqual("kubectl has printed every event", func() any { return histories(events()) }, s.history)

	waiter, outcome := l.servedWatch("wait", "configmap/kept", "--for=jsonpath={.metadata.labels.value}=4", "--timeout=1h")
	l.informerd.Stop(t)
	rig.Equal(t, "exit code of kubectl get", watcher.Wait(t), 0)
	l.serve()
	l.informerd.Kill()
	s.put("kept")
	l.serve()
	l.untilEqual("kubectl has seen the change", func() any { return outcome() }, "configmap/kept condition met\n")
	rig.Equal(t, "exit code of kubectl wait", waiter.Wait(t), 0)
}

// servedWatch starts kubectl, and starts it again if the cache does not serve its watch.
func (l *lab) servedWatch(args ...string) (process *rig.Process, output func() string) {
	l.t.Helper()
	l.until("the cache serves the watch of kubectl "+args[0], func() bool {
		if process != nil {
			process.Kill()
		}
		process, output = l.spawn(l.kubectl(append(args, "-v=8")...))
		return process.Logged(l.t, `(?s)watch=true.*?Cache-Status: informerd; (\w+)`) == "hit"
	})
	return process, output
}

func TestKubectlStreamsLogsExecAndPortForward(t *testing.T) {
	l := newLab(t, "kubectl-streams")
	log := make(chan string, 1)
	l.startKubelet(log)

	output := l.start(l.kubectl("logs", "--follow", "loud"))
	l.converse("logs", func(line string) { log <- strings.ToUpper(line) }, output)

	// kubectl opens a WebSocket with GET. It opens SPDY with POST, also if a WebSocket fails.
	for method, webSockets := range map[string]string{"GET": "true", "POST": "false"} {
		upgraded := `verb="` + method + `" url="[^"]*" status="101 `
		cmd := l.kubectl("exec", "-v=6", "--stdin", "loud", "--", "shout")
		cmd.Env = append(cmd.Env, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+webSockets)
		stdin, err := cmd.StdinPipe()
		rig.Check(t, err)
		process, output := l.spawn(cmd)
		process.Logged(t, upgraded)
		l.converse("exec by "+method, func(line string) { fmt.Fprintln(stdin, line) }, output)

		cmd = l.kubectl("port-forward", "-v=6", "--address=127.0.0.1", "loud", ":80")
		cmd.Env = append(cmd.Env, "KUBECTL_PORT_FORWARD_WEBSOCKETS="+webSockets)
		process, output = l.spawn(cmd)
		process.Logged(t, upgraded)
		address := regexp.MustCompile(`from (127\.0\.0\.1:\d+) `)
		l.until("kubectl listens", func() bool { return address.MatchString(output()) })
		port, err := net.Dial("tcp", address.FindStringSubmatch(output())[1])
		rig.Check(t, err)
		defer port.Close()
		rig.Check(t, port.SetDeadline(time.Now().Add(patience)))
		replies := bufio.NewReader(port)
		for _, line := range []string{"first\n", "second\n"} {
			fmt.Fprint(port, line)
			reply, err := replies.ReadString('\n')
			rig.Check(t, err)
			rig.Equal(t, "reply of port-forward by "+method, reply, strings.ToUpper(line))
		}
	}
}

// converse sends two lines, the second only when the first has come back in upper case.
func (l *lab) converse(what string, send func(string), output func() string) {
	l.t.Helper()
	want := ""
	for _, line := range []string{"first", "second"} {
		send(line)
		want += strings.ToUpper(line) + "\n"
		l.untilEqual(what+" has the "+line+" line", func() any { return output() }, want)
	}
}
