package access

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/index"
	"varve/protocol/api"
	"varve/storage/objstore"
)

func TestTheLogNamesWhatADenialHides(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.kafka(user).ask(s.fetch(0)) // by id
		lines := f.logs.FilterMessage(denied).All()
		f.equal("lines", len(lines), 1)
		line := lines[0].ContextMap()
		f.equal("the line", []any{line["user"], line["operation"], line["resource"], line["name"]}, []any{user, "READ", "topic", s.topic})
	})
}

func TestLagIsNotLoggedAsADenial(t *testing.T) {
	simulate(t, func(f *fixture) {
		s := f.newScene()
		f.start("reader", objstore.Options{ReadOnly: true})
		c := f.kafka(user)
		c.succeed(new(kmsg.MetadataRequest))
		f.grant(allow(index.OpRead, topic(s)), allow(index.OpRead, group(s)))
		c.succeed(s.commit())
		f.equal("lines", f.logs.FilterMessage(denied).Len(), 0)
	})
}

func TestFailedLogInsAreLoggedWithoutSecrets(t *testing.T) {
	simulate(t, func(f *fixture) {
		for _, name := range []string{user, user, "a secret typed as a name"} {
			credentials := &api.AuthenticateRequest_Password{Password: &api.Password{User: name, Password: "a wrong secret"}}
			f.equal("native", f.native(nobody).call(&api.AuthenticateRequest{Credentials: credentials}).GetStatus(), api.Status_STATUS_UNAUTHENTICATED)
		}
		status, _ := f.http("another secret", http.MethodGet, "/metrics", nil)
		f.equal("HTTP", status, api.Status_STATUS_UNAUTHENTICATED)
		var users []any
		for _, line := range f.logs.FilterMessage("refused a log-in").All() {
			users = append(users, line.ContextMap()["user"])
			f.equal("it has a secret", strings.Contains(fmt.Sprint(line.ContextMap()), "secret"), false)
		}
		f.equal("users", users, []string{user, ""})
	})
}
