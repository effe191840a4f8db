package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// destroys gives a command that calls confirm the flag that skips the question.
func destroys(cmd *cobra.Command) {
	cmd.Flags().BoolP("no-confirm", "y", false, "do not ask first; needed without a terminal (also --yes)")
}

// confirm asks whether to go on with an action, such as "delete topic a".
func (s *session) confirm(action string) error {
	if agreed, err := s.cmd.Flags().GetBool("no-confirm"); agreed || err != nil {
		return err
	}
	if !IsTerminal(s.cmd.InOrStdin()) {
		return fmt.Errorf("refusing to %s with no terminal to ask at; add --no-confirm", action)
	}
	_, _ = fmt.Fprintf(s.cmd.ErrOrStderr(), "Really %s? This cannot be undone. [y/N] ", Printable(action))
	answers := make(chan string, 1)
	go func() { // a read of the terminal cannot be cancelled, and ends with the process
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-s.ctx.Done():
		return ErrInterrupted
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return errors.New("cancelled; nothing was changed")
		}
		return nil
	}
}

// naming writes names after their noun, as in "2 topics (a, b)".
func naming(noun string, names []string) string {
	const shown = 20
	if len(names) == 1 {
		return noun + " " + names[0]
	}
	list := strings.Join(names[:min(len(names), shown)], ", ")
	if len(names) > shown {
		list += ", ..."
	}
	return fmt.Sprintf("%s (%s)", plural(len(names), noun), list)
}
