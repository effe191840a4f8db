//go:build e2e

package e2e

import (
	"debug/elf"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
)

// coldBuild is time enough to compile every dependency again, without cgo.
const coldBuild = 15 * time.Minute

// clone gives a fresh clone of what is committed.
func (w *world) clone() string {
	root, err := filepath.Abs("../..")
	w.must(err)
	dir := w.TempDir()
	w.outputOf(dir, "git", "clone", "--quiet", "file://"+root, ".")
	return dir
}

// onFreePorts moves a frontend's listeners, and points the client commands at it.
func (w *world) onFreePorts() (env []string, ready func() bool) {
	kafka, web := w.freeAddr(), w.freeAddr()
	return []string{
		"VARVE_KAFKA_LISTEN=" + kafka, "VARVE_BROKERS=" + kafka, "VARVE_HTTP_LISTEN=" + web,
		"VARVE_NATIVE_LISTEN=127.0.0.1:0", "VARVE_PEER_LISTEN=127.0.0.1:0",
	}, answersOK("http://" + web + "/readyz")
}

// quickStart runs a README's commands in the rig's directory, which has a bin/varve.
func (w *world) quickStart(readme, version string) {
	varve := filepath.Join(w.rig.Dir, "bin", "varve")
	if a, b := w.outputOf(w.rig.Dir, varve, "version"), w.outputOf(w.rig.Dir, varve, "--version"); a != b || !strings.HasPrefix(a, "varve version "+version+" (") {
		w.Errorf("want the version %s, got %q and %q", version, a, b)
	}
	env, ready := w.onFreePorts()
	server, err := w.rig.Run(varve, []string{"serve"}, env)
	w.must(err)
	w.await("the frontend", ready)

	commands := regexp.MustCompile(`(?m)^(echo .*\| )?bin/varve (produce|consume) .*$`).FindAllString(w.fileText(readme), -1)
	shell, err := w.rig.Run("sh", []string{"-ec", strings.Join(commands, "\n")}, env)
	w.must(err)
	w.must(shell.Wait())
	if !strings.Contains(shell.Log(), "hello") {
		w.Errorf("%q printed %q", commands, shell.Log())
	}
	w.must(server.Stop())
	_, err = os.Stat(filepath.Join(w.rig.Dir, "varve-data", "bucket", "cluster"))
	w.must(err)
}

func TestPackageInstalledFromACloneRunsTheQuickStart(t *testing.T) {
	w := newWorldFor(t, coldBuild)
	clone := w.clone()
	w.outputOf(clone, "make", "install", "GOBIN="+filepath.Join(w.rig.Dir, "bin"))
	w.quickStart(filepath.Join(clone, "README.md"), strings.TrimSpace(w.outputOf(clone, "git", "describe", "--tags", "--always")))
}

func TestPackageArchiveIsReproducibleAndRunsTheQuickStart(t *testing.T) {
	w := newWorldFor(t, coldBuild)
	first, second := w.clone(), w.TempDir()
	w.outputOf(second, "sh", "-c", `umask 077 && git clone --quiet "$0" .`, first)
	for _, dir := range []string{first, second} {
		w.outputOf(dir, "make", "dist", "VERSION=v1.2.3", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	}
	dist := filepath.Join(first, "dist")
	if a, b := w.fileText(filepath.Join(dist, "SHA256SUMS")), w.fileText(filepath.Join(second, "dist", "SHA256SUMS")); a != b {
		t.Errorf("two builds differ:\n%s%s", a, b)
	}
	w.outputOf(dist, "shasum", "-a", "256", "-c", "SHA256SUMS")

	archive := filepath.Join(dist, "varve-v1.2.3-"+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz")
	w.outputOf(w.rig.Dir, "tar", "-xzf", archive, "--strip-components=1")
	w.quickStart(filepath.Join(w.rig.Dir, "README.md"), "v1.2.3")
	if runtime.GOOS == "linux" { // macOS has no static programs
		program, err := elf.Open(filepath.Join(w.rig.Dir, "bin", "varve"))
		w.must(err)
		defer program.Close()
		if program.Section(".interp") != nil {
			t.Error("the binary needs a dynamic loader")
		}
	}
}

// The unit's command and variables run as a plain process, without its sandbox.
func TestSystemdUnitStartsAFrontend(t *testing.T) {
	w := newWorld(t)
	unit := strings.ReplaceAll(w.fileText("../../deploy/systemd/varve.service"), "/var/", w.rig.Dir+"/")
	env, ready := w.onFreePorts()
	for _, line := range regexp.MustCompile(`(?m)^Environment=(.*)$`).FindAllStringSubmatch(unit, -1) {
		env = append(env, line[1])
	}
	w.must(os.MkdirAll(filepath.Join(w.rig.Dir, "lib", "varve"), 0o700)) // StateDirectory
	server, err := w.rig.Run(binary, strings.Fields(regexp.MustCompile(`(?m)^ExecStart=.*$`).FindString(unit))[1:], env)
	w.must(err)
	w.await("the frontend", ready)
	w.must(server.Stop())
	_, err = os.Stat(filepath.Join(w.rig.Dir, "lib", "varve", "bucket", "cluster"))
	w.must(err)

	manual := w.fileText("../../docs/configuration.md")
	for _, name := range regexp.MustCompile(`(VARVE|AWS)_\w+`).FindAllString(unit+w.fileText("../../deploy/systemd/varve.env"), -1) {
		if !regexp.MustCompile(`\b` + name + `\b`).MatchString(manual) {
			t.Errorf("there is no variable %s", name)
		}
	}
}
