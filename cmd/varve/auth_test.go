package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/zap"
)

func TestAuthenticationSettings(t *testing.T) {
	const beyond, oidc = " --kafka-listen=:1 --advertise=lb:1", "--oidc-issuer=https://login.example"
	for _, c := range []struct{ variable, args, want string }{
		{"", "", "required false, relayed false"},
		{"", "--advertise=localhost:1", "relayed false"},
		{"", "--advertise=lb:1", "relayed true"},
		{"", "--behind-tls", "relayed true"},
		{"", "--super-users=a" + beyond, "or authentication"},
		{"", "--authenticate --allow-anonymous" + beyond, "required true"},
		{"", "--tls-client-ca=ca.pem" + beyond, "required true"},
		{"secret\r\n", beyond, `required true, relayed false, admin "admin" "secret"`},
		{"secret", "--admin-password-file=f", "not both"},
		{"secret", "--admin-user=ANONYMOUS", "reserved"},
		{"", "--admin-user=root", "--admin-user needs"},
		{"", "--admin-password-file=missing", "no such file"},
		{"", "--super-users=User:a;User:b --super-users=c,d", "[a b c d]"},
		{"", oidc, "needs --oidc-audience"},
		{"", oidc + " --oidc-audience=varve" + beyond, "required true"},
		{"", oidc + " --oidc-audience=varve --oidc-jwks-url=http://login.example", "over https"},
		{"", "--oidc-audience=varve", "need --oidc-issuer"},
	} {
		t.Setenv(adminPasswordVariable, c.variable)
		flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
		p := &process{serveOptions: declareFlags(flags), log: zap.NewNop()}
		if err := flags.Parse(strings.Fields(c.args)); err != nil {
			t.Fatal(err)
		}
		plans, planErr := p.planKafka()
		auth, err := p.planAuth(plans)
		got := fmt.Sprintf("required %v, relayed %v, admin %q %q, %v", auth.Required, auth.Relayed, auth.AdminUser, auth.AdminPassword, auth.SuperUsers)
		if planErr != nil || err != nil {
			got = fmt.Sprint(planErr, err)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q; want %q", c.args, got, c.want)
		}
	}
}
