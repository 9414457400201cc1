// Package rig is what the Go tests share: the control plane that testenv started, processes that
// end with their test, and waits with a deadline. Every helper fails the test on an error.
package rig

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// Patience is the deadline of every wait. It is generous, for loaded machines.
const Patience = 60 * time.Second

// Root is the repository's root, from a package directly under tests/.
const Root = "../.."

// Check fails the test if err is not nil.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal fails the test unless got and want are deeply equal.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// Eventually waits until holds returns true.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Env returns a variable that make or testenv sets.
func Env(t *testing.T, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		t.Fatalf("%s is not set: run this test through make", name)
	}
	return value
}

// TempDir is like t.TempDir, with a path short enough for a Unix socket.
func TempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "informerd")
	Check(t, err)
	t.Cleanup(func() { Check(t, os.RemoveAll(dir)) })
	return dir
}

// WriteFile replaces a file in one step, as a kubelet does, and returns its path.
func WriteFile(t *testing.T, path, content string) string {
	t.Helper()
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(path+".new", []byte(content), 0o644))
	Check(t, os.Rename(path+".new", path))
	return path
}

// ReadFile returns a file's content.
func ReadFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Check(t, err)
	return string(content)
}

// Run runs a program to its end and returns its standard output.
func Run(t *testing.T, stdin, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, stdout, &stderr)
	}
	return string(stdout)
}
