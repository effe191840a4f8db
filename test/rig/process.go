package rig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// patience bounds every wait for a process. Only a broken one uses it up.
const patience = time.Minute

// ErrStillRunning means that a process did not exit when it should have.
var ErrStillRunning = errors.New("still running after " + patience.String())

// Process is one run of a program.
type Process struct {
	name    string
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	err     error // set before exited is closed
}

// Run starts a program in the rig's directory. It inherits no environment, so
// it never sees the user's own credentials or settings.
func (r *Rig) Run(path string, args, env []string) (*Process, error) {
	name := r.name(filepath.Base(path))
	log, err := os.Create(filepath.Join(r.Dir, name+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	cmd := exec.Command(path, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = r.Dir, log, log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Dir}, env...)
	cmd.SysProcAttr = dieWithParent()
	p := &Process{name: name, cmd: cmd, logPath: log.Name(), exited: make(chan struct{})}

	started := make(chan error)
	go func() {
		// The "parent" whose death kills the child is the thread that started it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.processes = append(r.processes, p)
	return p, nil
}

// Wait returns nil if the process exits with status 0, an *exec.ExitError if it
// ends otherwise, and ErrStillRunning if it does not end.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
		return p.err
	case <-time.After(patience):
		return fmt.Errorf("%s: %w", p.name, ErrStillRunning)
	}
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", p.name, err)
	}
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.exited
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (p *Process) tail() string {
	lines := strings.SplitAfter(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "")
}

// awaitOK polls a URL that the process serves until it answers 200.
func (p *Process) awaitOK(url string) error {
	return p.await(func() error {
		_, err := get(url)
		return err
	})
}

// await polls until check finds nothing wrong, for as long as the process runs.
func (p *Process) await(check func() error) error {
	deadline := time.Now().Add(patience)
	for began := time.Now(); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is not ready after %v: %w", p.name, patience, err)
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended (%v) before it was ready:\n%s", p.name, p.cmd.ProcessState, p.tail())
		case <-time.After(5*time.Millisecond + time.Since(began)/50):
		}
	}
}

func get(url string) ([]byte, error) {
	resp, err := (&http.Client{Timeout: patience}).Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %.200s", url, resp.Status, body)
	}
	return body, err
}
