package rig

import (
	"fmt"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has consumed.
type Usage struct {
	CPU                    time.Duration // user and system
	RSSBytes, PeakRSSBytes int64
}

// Usage reads the running process's figures from /proc, so it needs Linux.
func (p *Process) Usage() (Usage, error) { return UsageOf(p.cmd.Process.Pid) }

// ForgetPeak makes the present resident memory the peak.
func (p *Process) ForgetPeak() error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.cmd.Process.Pid), []byte("5"), 0)
}

// UsageOf is Usage for any process.
func UsageOf(pid int) (Usage, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, fmt.Errorf("find process %d in /proc: %w", pid, err)
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, fmt.Errorf("read the memory of process %d: %w", pid, err)
	}
	return Usage{
		CPU:          time.Duration(stat.CPUTime() * float64(time.Second)),
		RSSBytes:     int64(status.VmRSS),
		PeakRSSBytes: int64(status.VmHWM),
	}, nil
}
