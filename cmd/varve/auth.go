package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"varve/frontend/broker"
	"varve/frontend/credential"
	"varve/frontend/kafka"
	"varve/protocol/password"
)

// adminPasswordVariable has no flag, since every user of a machine can read a command line.
const adminPasswordVariable = "VARVE_ADMIN_PASSWORD"

// authOptions holds the flags that say who may connect.
type authOptions struct {
	authenticate, behindTLS, publicMetrics bool

	adminUser, adminPasswordFile string
	superUsers                   []string
	issuer                       credential.IssuerConfig
}

func (o *authOptions) declare(f *pflag.FlagSet) {
	f.BoolVar(&o.authenticate, "authenticate", false, "make every client log in, as an administrator's password, --oidc-issuer and --tls-client-ca each do too")
	f.StringVar(&o.adminUser, "admin-user", "admin", "`name` of the first administrator")
	f.StringVar(&o.adminPasswordFile, "admin-password-file", "", "`file` with the password of the first administrator, who is made if the cluster has none; or set "+adminPasswordVariable)
	f.StringArrayVar(&o.superUsers, "super-users", nil, "more `users` whom no ACL binds, with commas")
	f.StringVar(&o.issuer.URL, "oidc-issuer", "", "`URL` of an OIDC provider whose tokens are accepted")
	f.StringVar(&o.issuer.Audience, "oidc-audience", "", "`audience` that a token must be for")
	f.StringVar(&o.issuer.UserClaim, "oidc-user-claim", "sub", "`claim` that names a token's user")
	f.StringVar(&o.issuer.KeysURL, "oidc-jwks-url", "", "`URL` of the provider's keys (default: found by discovery)")
	f.BoolVar(&o.behindTLS, "behind-tls", false, "a balancer ends every client's TLS, so accept passwords and tokens on plain connections")
	f.BoolVar(&o.publicMetrics, "public-metrics", false, "serve /metrics without a log-in")
}

func (o *authOptions) hasAdmin() bool {
	return o.adminPasswordFile != "" || os.Getenv(adminPasswordVariable) != ""
}

// requiresLogin reports whether any setting turns authentication on.
func (o *serveOptions) requiresLogin() bool {
	return o.auth.authenticate || o.auth.hasAdmin() || o.auth.issuer.URL != "" || o.tls.files.ClientCA != ""
}

// mayListenBeyondLoopback reports whether someone has decided who may connect.
func (o *serveOptions) mayListenBeyondLoopback() bool { return o.allowAnonymous || o.requiresLogin() }

// planAuth reads the settings, and the administrator's password.
func (p *process) planAuth(plans []kafkaPlan) (auth broker.Auth, err error) {
	o := &p.auth
	auth = broker.Auth{Required: p.requiresLogin(), BehindTLS: o.behindTLS, Relayed: o.behindTLS || slices.ContainsFunc(plans, isRelayed)}
	if auth.Required && p.allowAnonymous {
		p.log.Warn("--allow-anonymous has no effect, since authentication is on")
	}
	if auth.SuperUsers, err = parseUsers(o.superUsers); err != nil {
		return auth, fmt.Errorf("--super-users: %w", err)
	}
	if auth.AdminUser, auth.AdminPassword, err = o.admin(p.flags); err != nil {
		return auth, err
	}
	auth.Tokens, err = o.tokens(p.flags)
	return auth, err
}

// isRelayed reports whether a listener on loopback sends its clients to another host.
func isRelayed(plan kafkaPlan) bool {
	return plan.address.IP.IsLoopback() && slices.ContainsFunc(plan.advertise, func(a kafka.Address) bool {
		return !strings.EqualFold(a.Host, "localhost") && !net.ParseIP(a.Host).IsLoopback()
	})
}

// parseUsers also takes Kafka's spelling: "User:alice;User:bob".
func parseUsers(lists []string) (users []string, err error) {
	for _, typed := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || r == ';' }) {
		user := strings.TrimPrefix(strings.TrimSpace(typed), "User:")
		if err := broker.CheckUserName(user); err != nil {
			return nil, err
		}
		users = append(users, user)
	}
	return users, nil
}

func (o *authOptions) admin(flags *pflag.FlagSet) (user, secret string, err error) {
	switch text := os.Getenv(adminPasswordVariable); {
	case text != "" && o.adminPasswordFile != "":
		return "", "", fmt.Errorf("set %s or --admin-password-file, not both", adminPasswordVariable)
	case text != "":
		if secret, err = password.Read(strings.NewReader(text)); err != nil {
			return "", "", fmt.Errorf("%s: %w", adminPasswordVariable, err)
		}
	case o.adminPasswordFile != "":
		if secret, err = password.ReadFile(o.adminPasswordFile); err != nil {
			return "", "", fmt.Errorf("--admin-password-file: %w", err)
		}
	case flags.Changed("admin-user"):
		return "", "", fmt.Errorf("--admin-user needs %s or --admin-password-file", adminPasswordVariable)
	default:
		return "", "", nil
	}
	user = strings.TrimSpace(o.adminUser)
	if err := broker.CheckUserName(user); err != nil {
		return "", "", fmt.Errorf("--admin-user: %w", err)
	}
	return user, secret, nil
}

func (o *authOptions) tokens(flags *pflag.FlagSet) (broker.TokenVerifier, error) {
	switch {
	case o.issuer.URL == "" && slices.ContainsFunc([]string{"oidc-audience", "oidc-user-claim", "oidc-jwks-url"}, flags.Changed):
		return nil, errors.New("the other --oidc-* flags need --oidc-issuer")
	case o.issuer.URL == "":
		return nil, nil
	case o.issuer.Audience == "":
		return nil, errors.New("--oidc-issuer needs --oidc-audience, or else a token for any other service would do")
	}
	issuer, err := credential.NewIssuer(o.issuer)
	if err != nil {
		return nil, fmt.Errorf("--oidc-issuer or --oidc-jwks-url: %w", err)
	}
	return issuer.Verify, nil
}
