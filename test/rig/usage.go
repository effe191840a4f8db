package rig

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a process has consumed.
type Usage struct {
	CPU                    time.Duration // user and system
	RSSBytes, PeakRSSBytes int64
}

// Usage reads the running process's figures from /proc, so it needs Linux.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, fmt.Errorf("find %s in /proc: %w", p.name, err)
	}
	stat, err := proc.Stat()
	if err != nil {
		return Usage{}, fmt.Errorf("read the CPU time of %s: %w", p.name, err)
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, fmt.Errorf("read the memory of %s: %w", p.name, err)
	}
	return Usage{
		CPU:          time.Duration(stat.CPUTime() * float64(time.Second)),
		RSSBytes:     int64(status.VmRSS),
		PeakRSSBytes: int64(status.VmHWM),
	}, nil
}
