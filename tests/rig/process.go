package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

// A Process runs until its test ends at the latest. A failed test prints its log.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Shell returns a command line, to be run in the repository's root with some more variables.
func Shell(line string, env ...string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = Root, append(os.Environ(), env...)
	return cmd
}

// Start starts cmd. Its log is its standard error, and its standard output unless the caller has
// redirected that.
func Start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	Check(t, err)
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	Check(t, cmd.Start())
	p := &Process{cmd, log.Name(), make(chan struct{})}
	go func() {
		// The outcome is in cmd.ProcessState.
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if text := ReadFile(t, p.log); t.Failed() && text != "" {
			t.Logf("log of %s:\n%s", cmd, text[max(0, len(text)-4000):])
		}
	})
	return p
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	// It may have exited already.
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Terminate sends SIGTERM and returns the exit code.
func (p *Process) Terminate(t *testing.T) int {
	t.Helper()
	Check(t, p.cmd.Process.Signal(syscall.SIGTERM))
	return p.Wait(t)
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop(t *testing.T) {
	t.Helper()
	Equal(t, "exit code of "+p.cmd.String(), p.Terminate(t), 0)
}

// Wait returns the exit code.
func (p *Process) Wait(t *testing.T) int {
	t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Fatalf("%s did not exit", p.cmd)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Logged waits until the log matches a pattern, and returns the pattern's last group.
func (p *Process) Logged(t *testing.T, pattern string) string {
	t.Helper()
	var match []string
	wanted := regexp.MustCompile(pattern)
	Eventually(t, "the log has "+pattern, func() bool {
		t.Helper()
		select {
		case <-p.exited:
			t.Fatalf("%s ended with %s", p.cmd, p.cmd.ProcessState)
		default:
		}
		match = wanted.FindStringSubmatch(ReadFile(t, p.log))
		return match != nil
	})
	return match[len(match)-1]
}

// Serve starts `informerd serve`, and returns it with the address of its one TCP listener.
func Serve(t *testing.T, args ...string) (*Process, string) {
	t.Helper()
	p := Start(t, exec.Command(Env(t, "INFORMERD_BIN"), append([]string{"serve"}, args...)...))
	return p, p.Logged(t, `listening on (127\.0\.0\.1:\d+)\D`)
}
