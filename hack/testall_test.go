package hack_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each suite notes that it ran, and "second" passes only once the file "mended" is there.
const makefile = `
first second:
	@echo $@ >>.sandbox/ran; [ $@ = first -o -e .sandbox/mended ]
`

func TestAllSuitesGoOnWhereTheyStopped(t *testing.T) {
	script, err := filepath.Abs("test-all.sh")
	if err == nil {
		_, err = os.Stat(script) // So that Go does not reuse a result from before an edit.
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	shell := func(command string) (string, error) {
		output, err := exec.CommandContext(t.Context(), "bash", "-ec", command, script, makefile).CombinedOutput()
		return string(output), err
	}
	const setUp = `git init -q; echo "$1" >Makefile; echo .sandbox >.gitignore; mkdir .sandbox; git add .
		git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm first`
	for _, step := range []struct {
		change, wantRun, wantSecond string
	}{
		{setUp, "first second", "FAILED"},
		{"touch .sandbox/mended", "second", "passed"},
		{"true", "", "passed"},
		{"echo >new.go", "first second", "passed"},
		{"echo edited >new.go", "first second", "passed"},
	} {
		output, err := shell(step.change + `; : >.sandbox/ran; "$0" first second`)
		table := regexp.MustCompile(`first +passed +0m\d+s +\w{7}.*\nsecond +` + step.wantSecond)
		if !table.MatchString(output) || (err == nil) != (step.wantSecond == "passed") {
			t.Errorf("after %q: %v\n%s", step.change, err, output)
		}
		if ran, _ := os.ReadFile(".sandbox/ran"); strings.Join(strings.Fields(string(ran)), " ") != step.wantRun {
			t.Errorf("after %q, these ran: %q", step.change, ran)
		}
	}
}

// A scenario that is renamed would move from "make test" to "make test-system" unnoticed.
func TestMainScenariosExist(t *testing.T) {
	read := func(name string) string {
		content, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	files, _ := filepath.Glob("../e2e/*_test.go")
	var sources strings.Builder
	for _, file := range files {
		sources.WriteString(read(file))
	}
	for _, name := range regexp.MustCompile(`(?m)^[^#\n].*`).FindAllString(read("../e2e/main-scenarios.txt"), -1) {
		if !strings.Contains(sources.String(), "func "+name+"(") {
			t.Errorf("there is no scenario %s", name)
		}
	}
}
