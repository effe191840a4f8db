package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"varve/protocol/quantity"
)

// parsed is a flag whose text is checked as the command line is read.
type parsed[T any] struct {
	value T
	text  string
	parse func(string) (T, error)
}

func (*parsed[T]) Type() string     { return "string" }
func (p *parsed[T]) String() string { return p.text }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	p.value, err = p.parse(text)
	return err
}

// parsedFlag declares a flag. Its value is zero if its default is empty.
func parsedFlag[T any](cmd *cobra.Command, name, letter, byDefault, usage string, parse func(string) (T, error)) *T {
	p := &parsed[T]{parse: parse}
	if byDefault != "" {
		if err := p.Set(byDefault); err != nil {
			panic(err)
		}
	}
	cmd.Flags().VarP(p, name, letter, usage)
	return &p.value
}

// choice declares a flag that takes one of some words, and the first by default.
func choice(cmd *cobra.Command, name, letter, usage string, words ...string) *string {
	all := strings.Join(words, ", ")
	defer suggest(cmd, name, words...)
	return parsedFlag(cmd, name, letter, words[0], usage+": "+all, func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return "", errors.New("want one of " + all)
		}
		return text, nil
	})
}

func durationWithin(least, most time.Duration) func(string) (time.Duration, error) {
	return func(text string) (time.Duration, error) {
		d, err := quantity.ParseDuration(text)
		if err == nil && (d < least || d > most) {
			err = fmt.Errorf("must be from %v to %v", least, most)
		}
		return d, err
	}
}

func sizeWithin(least, most int64) func(string) (int32, error) {
	return func(text string) (int32, error) {
		n, err := quantity.ParseSize(text)
		if err == nil && (n < least || n > most) {
			err = fmt.Errorf("must be from %v to %v", byteCount(least), byteCount(most))
		}
		return int32(n), err
	}
}

// cutPair parts a name from its value at the first '=' or ':'.
func cutPair(flag, pair string) (name, value string, err error) {
	at := strings.IndexAny(pair, "=:")
	if at <= 0 {
		return "", "", fmt.Errorf("--%s %q: want name=value", flag, pair)
	}
	return strings.TrimSpace(pair[:at]), pair[at+1:], nil
}

func suggest(cmd *cobra.Command, flag string, words ...string) {
	completeFlag(cmd, flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

// completionTimeout is how long the Tab key may hang.
const completionTimeout = 2 * time.Second

func (c *connection) topics() cobra.CompletionFunc {
	return c.completion(func(ctx context.Context, cl *client) ([]string, error) {
		topics, err := cl.admin.ListTopics(ctx)
		return topics.Names(), err
	})
}

func (c *connection) groups() cobra.CompletionFunc {
	return c.completion(func(ctx context.Context, cl *client) ([]string, error) {
		groups, err := cl.admin.ListGroups(ctx)
		return groups.Groups(), err
	})
}

// completion offers the listed names that are not yet on the command line.
func (c *connection) completion(list func(context.Context, *client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c.sasl.cmd = nil // there is nowhere to ask for a password
		cl, err := c.open(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer cl.Close()
		names, _ := list(ctx, cl) // a shell has nowhere to show an error
		return slices.DeleteFunc(names, func(name string) bool {
			// Some shells evaluate what they are offered, and any client can name a group.
			return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) || Printable(name) != name || strings.ContainsAny(name, "$`\\\"'();&|<>")
		}), cobra.ShellCompDirectiveNoFileComp
	}
}
