package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"varve/cmd/varve/cli"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/configuration.md")

const (
	configurationPage = "../../docs/configuration.md"
	regenerate        = "go test ./cmd/varve -run Configuration -update"
	generatedMark     = "<!-- The rest is generated from the flags: " + regenerate + " -->\n"
)

func flagTable(cmd *cobra.Command) string {
	var table strings.Builder
	fmt.Fprintf(&table, "\n## varve %s\n\n| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n", cmd.Name())
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		usage, byDefault, described := strings.Cut(usage, " (default: ")
		if plain := strings.Trim(f.DefValue, "[]"); !described && plain != "" {
			byDefault = "`" + plain + "`"
		}
		if limited, ok := f.Value.(interface{ limits() string }); ok {
			usage += "; " + limited.limits()
		}
		fmt.Fprintf(&table, "| `%s` | `%s` | %s | %s |\n",
			strings.TrimSpace("--"+f.Name+" "+value), cli.VariableName(f), strings.TrimSuffix(byDefault, ")"), usage)
	})
	return table.String()
}

func TestConfigurationPageListsEveryFlag(t *testing.T) {
	page, err := os.ReadFile(configurationPage)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), generatedMark)
	want := prose + generatedMark + flagTable(newServeCommand()) + flagTable(newHealthCommand())
	if *update {
		err = os.WriteFile(configurationPage, []byte(want), 0o644)
	} else if string(page) != want {
		err = fmt.Errorf("%s is out of date; run %s", configurationPage, regenerate)
	}
	if err != nil {
		t.Error(err)
	}
}
