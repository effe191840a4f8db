package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryHelpPageHasExamples(t *testing.T) {
	var check func([]*cobra.Command)
	check = func(commands []*cobra.Command) {
		for _, cmd := range commands {
			if !strings.Contains(cmd.Example, "varve ") || !strings.Contains(cmd.Example, cmd.Name()) {
				t.Errorf("%s has no example of itself", cmd.CommandPath())
			}
			check(cmd.Commands())
		}
	}
	check(Commands(Config{}))
}
