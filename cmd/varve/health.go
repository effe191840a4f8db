package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const healthHelp = `Ask the frontend on this machine whether it is ready, and exit with status 0 if
it is. It reads the same VARVE_HTTP_LISTEN as the frontend, so a container's
health check needs no arguments and the image needs no other program.`

func newHealthCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "health", Short: "Check that a frontend is ready", Long: healthHelp, Args: cobra.NoArgs}
	listen := cmd.Flags().String("http-listen", defaultHTTPListen, "`host:port` of the frontend's HTTP listener; a wildcard means loopback")
	timeout := 2 * time.Second
	cmd.Flags().Var(within(&timeout, durations, time.Millisecond, time.Hour), "health-timeout", "how long to wait for the answer")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := applyEnvironment(cmd.Flags()); err != nil {
			return err
		}
		address, err := resolve("http-listen", *listen)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		if err := checkReady(ctx, dialable(*address)); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "ok")
		return err
	}
	return cmd
}

// dialable is how this machine reaches its own listener.
func dialable(listener net.TCPAddr) string {
	if listener.IP == nil || listener.IP.IsUnspecified() {
		listener.IP = net.IPv4(127, 0, 0, 1)
	}
	return listener.String()
}

func checkReady(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/readyz", nil)
	if err != nil {
		return err
	}
	// A bare transport follows neither HTTP_PROXY nor a redirect.
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("no answer from a frontend at %s: %w", address, err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10))
		return fmt.Errorf("%s answered %d %q", address, reply.StatusCode, strings.TrimSpace(string(reason)))
	}
	return nil
}
