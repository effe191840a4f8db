package web

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"varve/frontend/broker"
	"varve/frontend/service"
	"varve/frontend/web/console"
)

// serveFront sends a browser on to the console.
func (s *Server) serveFront(w http.ResponseWriter, r *http.Request) {
	if s.cfg.ProbesOnly || !strings.Contains(r.Header.Get("Accept"), "text/html") {
		reply(w, http.StatusOK, frontPage)
		return
	}
	w.Header().Set("Location", "console/") // relative, in case a proxy adds a prefix
	reply(w, http.StatusFound, frontPage)
}

// serveConsole needs no log-in: the files hold no data, and have the form for one.
func (s *Server) serveConsole(w http.ResponseWriter, r *http.Request) {
	if s.cfg.ProbesOnly {
		s.fail(w, r, errProbesOnly)
		return
	}
	console.ServeFile(w, r, r.PathValue("file"))
}

// challengeHeader is WWW-Authenticate, but for the console's script: a browser
// would answer that with a dialog of its own, which cannot take a token.
func challengeHeader(r *http.Request) string {
	if r.Header.Get("Varve-Console") != "" {
		return "Varve-Authenticate"
	}
	return "WWW-Authenticate"
}

// view makes a route of one of the console's views.
func (s *Server) view(view console.View) http.Handler {
	return s.data((*broker.Broker).Visit, func(q *request, w http.ResponseWriter, r *http.Request) {
		encoded, err := q.render(view, r)
		if err != nil {
			q.fail(w, r, err)
			return
		}
		replyAs(w, "application/json", http.StatusOK, string(encoded))
	})
}

func (q *request) render(view console.View, r *http.Request) ([]byte, error) {
	query, err := parseView(r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	memory := q.client.Account().Answer()
	query.Topic, query.Memory, q.release = r.PathValue("topic"), &memory, memory.Release
	if err := memory.Foresee(q.wait, r.Pattern); err != nil {
		return nil, service.Unavailable(err)
	}
	answer, err := view(q.wait, q.client, query)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(answer)
	memory.Learn(r.Pattern, len(encoded))
	memory.Resize(2 * len(encoded)) // It is copied once on its way out.
	return encoded, err
}

func parseView(rawQuery string) (console.Query, error) {
	values, err := parseQuery(rawQuery, "group", "sort", "page", "partition", "time_ms", "filter")
	number := func(name string, bits int) int64 {
		if !values.Has(name) {
			return -1
		}
		n, refused := parseNumber(name, strings.TrimSpace(values.Get(name)), bits)
		err = cmp.Or(err, refused)
		return n
	}
	query := console.Query{
		Group: values.Get("group"), Filter: values.Get("filter"), Sort: values.Get("sort"),
		Page: max(number("page", 32), 0), Partition: number("partition", 32), TimeMillis: number("time_ms", 64),
	}
	return query, err
}
