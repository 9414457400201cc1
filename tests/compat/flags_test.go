package compat

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"informerd/tests/rig"
)

var (
	commandList = regexp.MustCompile(`(?m)^Commands:\n(?:  .*\n)+`)
	commandName = regexp.MustCompile(`(?m)^  ([\w-]+)`)
	// The start of a flag's entry in the help: its short name, its long name and its value.
	flagStart = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( <)?`)

	// What the rest of a flag's entry may say. The last group of each is a list with commas.
	flagDetails = map[string]*regexp.Regexp{
		"variable": regexp.MustCompile(`\[env: (\w+)=`),
		"alias":    regexp.MustCompile(`\[alias(?:es)?: ([^\]]+)\]`),
		"choice":   regexp.MustCompile(`\[possible values: ([^\]]+)\]`),
		// A default that follows the variable, or is a number, is a value. Others may be prose.
		"default":         regexp.MustCompile(`\[env: [^\]]+\]\s+\[default: ([^\]]+)\]`),
		"numeric default": regexp.MustCompile(`\[default: (\d[^\]]*)\]`),
	}
)

// readHelp adds what the help of a command, and of each command under it, says of its flags.
func readHelp(t *testing.T, found facts, program string, command ...string) {
	help := rig.Run(t, "", program, append(command, "-h")...)
	name := strings.Join(append([]string{filepath.Base(program)}, command...), " ")

	starts := flagStart.FindAllStringIndex(help, -1)
	for i, start := range starts {
		entry := help[start[0]:]
		if i+1 < len(starts) {
			entry = help[start[0]:starts[i+1][0]]
		}
		match := flagStart.FindStringSubmatch(entry)
		short, flag, takesValue := match[1], name+" "+match[2], match[3] != ""
		if takesValue {
			found[flag+" takes a value"] = true
		} else {
			found[flag+" is a switch"] = true
		}
		if short != "" {
			found[flag+" is also "+short] = true
		}
		for kind, pattern := range flagDetails {
			if detail := pattern.FindStringSubmatch(entry); detail != nil {
				for value := range strings.SplitSeq(detail[1], ", ") {
					found[flag+" has the "+kind+" "+value] = true
				}
			}
		}
	}

	for _, match := range commandName.FindAllStringSubmatch(commandList.FindString(help), -1) {
		if match[1] != "help" {
			readHelp(t, found, program, append(command, match[1])...)
		}
	}
}

func TestEveryFlagAndItsVariableIsKept(t *testing.T) {
	before := requireKept(t, func(t *testing.T, b build) facts {
		found := facts{}
		readHelp(t, found, b.informerd)
		readHelp(t, found, b.informerctl)
		return found
	})

	// A help text that was misread would leave little to compare, so the docs check the reading.
	for _, flag := range documented(t, "configuration.md", "flag") {
		variable := "INFORMERD" + strings.ToUpper(strings.ReplaceAll(flag[1:], "-", "_"))
		if !before["informerd serve "+flag+" has the variable "+variable] {
			t.Errorf("%s and %s were not found in the release's help", flag, variable)
		}
	}
}
