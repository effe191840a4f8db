package objstore

import (
	"context"
	"fmt"
	"strings"

	"go.uber.org/zap"
)

// LifecycleReader is a [Driver] whose store can expire or move objects itself.
type LifecycleReader interface {
	// Lifecycle gives the bucket's rules and the driver's own key prefix.
	Lifecycle(ctx context.Context) (rules []LifecycleRule, prefix string, err error)
}

// LifecycleRule is what one rule does to the current version of an object.
type LifecycleRule struct {
	ID      string
	Enabled bool
	Prefix  string // from the root of the bucket
	Tagged  bool   // it takes only objects with some tag, which ours never have
	Expires bool
	MovesTo []string // storage classes
}

// harm says what the rule would do to keys under prefix, or "" if nothing bad.
func (r LifecycleRule) harm(prefix string) string {
	overlaps := strings.HasPrefix(prefix, r.Prefix) || strings.HasPrefix(r.Prefix, prefix)
	if !r.Enabled || r.Tagged || !overlaps {
		return ""
	}
	if r.Expires {
		return "would delete objects that are still in use"
	}
	for _, class := range r.MovesTo {
		if class == "GLACIER" || class == "DEEP_ARCHIVE" {
			return fmt.Sprintf("would move objects to %s, where they cannot be read without a restore", class)
		}
	}
	return ""
}

// CheckLifecycle refuses a bucket whose rules would expire our objects or put
// them out of reach. It only warns if the rules cannot be read.
func (s *Store) CheckLifecycle(ctx context.Context) error {
	unread, err := s.JudgeLifecycle(ctx)
	if unread != nil {
		s.log.Warn("cannot read the bucket's lifecycle rules; "+UnreadLifecycleAdvice, zap.Error(unread))
	}
	return err
}

// UnreadLifecycleAdvice is what to do about rules that cannot be read.
const UnreadLifecycleAdvice = "make sure that none expires or archives Varve's objects, or allow s3:GetLifecycleConfiguration"

// JudgeLifecycle is CheckLifecycle, but gives the reason for its warning.
func (s *Store) JudgeLifecycle(ctx context.Context) (unread, verdict error) {
	reader, ok := s.driver.(LifecycleReader)
	if !ok {
		return nil, nil
	}
	limited, cancel := context.WithTimeout(ctx, accessPatience)
	defer cancel()
	var rules []LifecycleRule
	var prefix string
	err := insist(limited, func(ctx context.Context) (err error) {
		rules, prefix, err = reader.Lifecycle(ctx)
		return err
	})
	if ctx.Err() != nil {
		return nil, s.unusable(ctx.Err())
	}
	if err != nil {
		return err, nil
	}
	for _, rule := range rules {
		if harm := rule.harm(prefix); harm != "" {
			return nil, s.unusable(fmt.Errorf("its lifecycle rule %q %s; remove the rule, or give Varve a prefix that the rule does not cover", rule.ID, harm))
		}
	}
	return nil, nil
}
