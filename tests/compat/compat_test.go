// Package compat asks the release and today's build the same questions, and requires that today's
// answers hold everything that the release's did. See docs/compatibility.md.
package compat

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"informerd/tests/rig"
)

// A build is one version of the product: its source tree and its two programs.
type build struct{ root, informerd, informerctl string }

func released(t *testing.T) build {
	bin := rig.Env(t, "RELEASED_BIN")
	return build{rig.Env(t, "RELEASED_ROOT"), filepath.Join(bin, "informerd"), filepath.Join(bin, "informerctl")}
}

func today(t *testing.T) build {
	return build{rig.Root, rig.Env(t, "INFORMERD_BIN"), rig.Env(t, "INFORMERCTL_BIN")}
}

// facts are what was observed of a build. Each is a phrase, such as "serve has --listen".
type facts map[string]bool

// requireKept observes both builds, and fails for each fact of the release that today's build
// lacks. It returns the facts of the release.
func requireKept(t *testing.T, observe func(*testing.T, build) facts) facts {
	t.Helper()
	before := observe(t, released(t))
	if len(before) == 0 {
		t.Fatal("nothing was observed of the release")
	}
	after := observe(t, today(t))
	for _, fact := range slices.Sorted(maps.Keys(before)) {
		if !after[fact] {
			t.Errorf("released, and no longer so: %s", fact)
		}
	}
	return before
}

// documented returns the names in the first column of some tables in one page of the released
// docs. A table is chosen if its first heading starts with the given words.
func documented(t *testing.T, page, heading string) []string {
	t.Helper()
	var names []string
	name := regexp.MustCompile("`([\\w-]+)")
	for block := range strings.SplitSeq(rig.ReadFile(t, filepath.Join(released(t).root, "docs", page)), "\n\n") {
		if !strings.HasPrefix(block, "| "+heading) {
			continue
		}
		for _, row := range strings.Split(strings.TrimSpace(block), "\n")[2:] {
			for _, match := range name.FindAllStringSubmatch(strings.Split(row, "|")[1], -1) {
				names = append(names, match[1])
			}
		}
	}
	if len(names) == 0 {
		t.Fatalf("the released docs/%s has no table that starts with %q", page, heading)
	}
	return names
}
