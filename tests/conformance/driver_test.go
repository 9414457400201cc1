package conformance

import (
	"bufio"
	"encoding/json"
	"io"
	"maps"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"informerd/tests/rig"
)

// How long a driver must stay silent to count as waiting. On a slow machine such a check may miss a
// bug, but it never fails a correct driver.
const silence = 300 * time.Millisecond

// fields is a request, or any other JSON object.
type fields = map[string]any

func with(base, more fields) fields {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

// A line is anything that a driver prints.
type line struct {
	text string

	Ready, Absent, Truncated, Stopping, Stopped bool

	Object  *object
	Objects []*object
	State   struct {
		ResourceVersion string `json:"resource_version"`
		Stale           bool
		Consistent      bool
		Expressions     *report
	}
	ListToken string `json:"list_token"`
	Error     struct{ Code, Reason, Message string }

	Count         *count
	Total         uint64
	NextPageToken string `json:"next_page_token"`
	Expressions   *report

	Event        string
	OldObject    *object `json:"old_object"`
	DeleteReason enum    `json:"delete_reason"`
	ResumeToken  string  `json:"resume_token"`

	Stale *bool

	Item      *item
	Cancelled string
	Leading   *bool
	Finalizer *finalizer
}

// An enum is a value's name. A library may have only the number of a value that it does not know.
type enum string

func (e *enum) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*e = enum(strings.Trim(string(text), `"`))
	}
	return nil
}

func (l line) String() string { return l.text[:min(len(l.text), 1000)] }

type object struct {
	Namespace, Name, UID string
	ResourceVersion      string `json:"resource_version"`
	Partial              bool
	Body                 fields
}

// whole is what a driver should print for an object that the apiserver returned.
func whole(u *unstructured.Unstructured) *object {
	return &object{u.GetNamespace(), u.GetName(), string(u.GetUID()), u.GetResourceVersion(), false, u.Object}
}

type item struct {
	Namespace, Name string
	Absent          enum
	Attempt         int
	Object          *object
	Triggers        []trigger
	MoreTriggers    bool `json:"more_triggers"`
}

// withoutTriggers returns what the item says of its key.
func (i item) withoutTriggers() item {
	i.Triggers = nil
	return i
}

type trigger struct{ Cause, Source, Resource, Namespace, Name string }

// A driver is one process that wraps one library.
type driver struct {
	*rig.Process
	t     *testing.T
	input io.WriteCloser
	lines chan string
}

func startDriver(t *testing.T, command string, env ...string) *driver {
	t.Helper()
	cmd := rig.Shell(command, env...)
	input, err := cmd.StdinPipe()
	rig.Check(t, err)
	output, sink, err := os.Pipe()
	rig.Check(t, err)
	cmd.Stdout = sink
	d := &driver{Process: rig.Start(t, cmd), t: t, input: input, lines: make(chan string, 1000)}
	rig.Check(t, sink.Close())
	go func() {
		defer output.Close()
		defer close(d.lines)
		scanner := bufio.NewScanner(output)
		scanner.Buffer(nil, 64<<20)
		for scanner.Scan() {
			d.lines <- scanner.Text()
		}
	}()
	first := d.next()
	d.require(first.Ready, "ready", first)
	return d
}

func (d *driver) send(command fields) {
	d.t.Helper()
	rig.Check(d.t, json.NewEncoder(d.input).Encode(command))
}

func (d *driver) begin(op string, request fields) {
	d.t.Helper()
	d.send(fields{"op": op, "request": request})
}

func (d *driver) call(op string, request fields) line {
	d.t.Helper()
	d.begin(op, request)
	return d.next()
}

// read returns the next line of any kind, unless timeout comes first.
func (d *driver) read(timeout <-chan time.Time) (l line, ok bool) {
	d.t.Helper()
	select {
	case l.text, ok = <-d.lines:
		if !ok {
			d.t.Fatal("the driver ended")
		}
		if err := json.Unmarshal([]byte(l.text), &l); err != nil {
			d.t.Fatalf("the driver printed %s: %v", l, err)
		}
	case <-timeout:
	}
	return l, ok
}

// within returns the next line that is not just a resume token.
func (d *driver) within(limit time.Duration) (line, bool) {
	d.t.Helper()
	for timeout := time.After(limit); ; {
		l, ok := d.read(timeout)
		if l.ResumeToken == "" || l.Event != "" {
			return l, ok
		}
	}
}

func (d *driver) next() line {
	d.t.Helper()
	l, ok := d.within(rig.Patience)
	if !ok {
		d.t.Fatal("the driver printed nothing")
	}
	return l
}

// nextToken returns a token that covers every event read so far.
func (d *driver) nextToken() string {
	d.t.Helper()
	l, _ := d.read(time.After(rig.Patience))
	d.require(l.ResumeToken != "", "a resume token", l)
	return l.ResumeToken
}

func (d *driver) silent(why string) {
	d.t.Helper()
	if l, ok := d.within(silence); ok {
		d.t.Fatalf("%s, yet the driver printed %s", why, l)
	}
}

func (d *driver) require(holds bool, want string, got line) {
	d.t.Helper()
	if !holds {
		d.t.Fatalf("want %s, got %s", want, got)
	}
}

// refused requires a typed error that came from informerd.
func (d *driver) refused(code, op string, request fields) {
	d.t.Helper()
	l := d.call(op, request)
	if l.Error.Code != code || l.Error.Reason == "" || l.Error.Message == "" {
		d.t.Fatalf("%s %v: want %s with a reason and a message, got %s", op, request, code, l)
	}
}

// event requires the next line to be this event, for the object of this name if there is one.
func (d *driver) event(kind, name string) line {
	d.t.Helper()
	l := d.next()
	d.require(l.Event == kind && l.name() == name, kind+" "+name, l)
	return l
}

func (l line) name() string {
	if l.Object == nil {
		return ""
	}
	return l.Object.Name
}
