//go:build e2e

package clients

import (
	"fmt"
	"strings"
	"testing"

	"varve/test/rig"
)

// usersPassword is that of every user but the administrator.
const usersPassword = "shared-secret"

// guarded is a frontend that makes every client log in.
type guarded struct {
	check
	frontend *rig.Frontend
}

func startGuarded(t *testing.T) guarded {
	t.Parallel()
	return guarded{check{t}, check{t}.startFrontendWithAdmin()}
}

// kafkaAs runs one of Kafka's tools as a user.
func (g guarded) kafkaAs(user, line string) output {
	g.Helper()
	password := usersPassword
	if user == "admin" {
		password = adminPassword
	}
	settings := fmt.Sprintf("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\n"+
		"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=%q password=%q;\n", user, password)
	return g.kafkaAt(g.frontend.KafkaAddr, "", line+" --command-config "+g.writeFile("client.properties", settings))
}

// varve runs one of Varve's own commands as the administrator.
func (g guarded) varve(line string) output {
	g.Helper()
	p, err := processes.Run(binary, append(strings.Fields(line), "--brokers", g.frontend.KafkaAddr, "--user", "admin"), []string{"VARVE_PASS=" + adminPassword})
	g.must(err)
	if err := p.Wait(); err != nil {
		g.Fatalf("varve %s: %v\n%s", line, err, p.Log())
	}
	return output{g.check, p.Log()}
}

func TestKafkaToolsManageUsersAndACLs(t *testing.T) {
	g := startGuarded(t)
	g.varve("topic create orders payroll")
	g.kafkaAs("admin", "configs --alter --user ann --add-config SCRAM-SHA-256=[iterations=8192,password="+usersPassword+"]")
	g.kafkaAs("admin", "configs --describe --user ann").shows(`'ann' are SCRAM-SHA-256=iterations=8192`)

	g.kafkaAs("admin", "acls --add --allow-principal User:ann --consumer --topic ord --group ann- --resource-pattern-type prefixed")
	g.kafkaAs("admin", "acls --list --topic orders --resource-pattern-type match").
		shows(`name=ord, patternType=PREFIXED`, `principal=User:ann, host=\*, operation=READ, permissionType=ALLOW`)
	g.varve("acl list").shows(`(?i)User:ann .*group ann- prefixed read allow`)
	g.kafkaAs("ann", "topics --list").is("orders\n")

	g.kafkaAs("admin", "acls --remove --force --topic ord --resource-pattern-type prefixed")
	g.kafkaAs("ann", "topics --list").lacks("orders")
	g.kafkaAs("admin", "configs --alter --user ann --delete-config SCRAM-SHA-256")
	users := g.varve("user list")
	users.shows(`^admin\b`)
	users.lacks("ann")
}

func TestKafkaToolsManageQuotas(t *testing.T) {
	g := startGuarded(t)
	g.varve("topic create orders")
	g.kafkaAs("admin", "configs --alter --user admin --client-defaults --add-config producer_byte_rate=100000,consumer_byte_rate=2048")
	g.varve("quota alter --name client-id=web --add consumer_byte_rate=1MiB")
	g.kafkaAs("admin", "configs --describe --entity-type clients").shows(`client-id 'web' are consumer_byte_rate=1048576`)

	g.kafkaAs("admin", "producer-perf-test --topic orders --record-size 1000 --num-records 500 --throughput -1 --print-metrics").
		shows(`^500 records sent`, `produce-throttle-time-max:.*: [1-9]`)

	g.kafkaAs("admin", "configs --alter --user admin --client-defaults --delete-config producer_byte_rate")
	g.kafkaAs("admin", "configs --describe --user admin --client-defaults").shows(`'admin', the default client-id are consumer_byte_rate=2048\.0$`)
}

func TestJavaClientsWorkWithTheManualsGrants(t *testing.T) {
	g := startGuarded(t)
	g.varve("topic create orders copies")
	for user, grants := range map[string][]string{
		"shop":    {"write --topic orders"},
		"billing": {"read --topic orders --group billing-classic --group billing-consumer"},
		"copier":  {"write --topic copies --transactional-id copier", "read --topic orders --group copier"},
		"maker":   {"write --operation create --topic made-by-use"},
		"monitor": {"describe --topic orders --group copier"},
	} {
		g.varve("user create " + user + " -p " + usersPassword)
		for _, grant := range grants {
			g.varve("acl create --allow-principal " + user + " --operation " + grant)
		}
	}
	g.must(compileJava())
	clients := g.startKafkaTool("programs.WithLeastRights", g.frontend.KafkaAddr, usersPassword)
	g.awaitExit(clients.Wait)
	output{g.check, clients.Log()}.shows(
		`^shop wrote orders-0@0$`, `^billing-classic read hello$`, `^billing-consumer read hello$`, `^copier committed 1$`, `^maker wrote made-by-use-0@0$`,
		`^shop may not write copies: TopicAuthorizationException$`,
		`^billing may not read copies in billing-classic: TopicAuthorizationException$`,
		`^billing may not read orders in copier: GroupAuthorizationException$`,
	)
	g.kafkaAs("monitor", "consumer-groups --describe --group copier").shows(`^copier orders 0 1 1 0 `)
	output{g.check, g.frontend.Log()}.shows(`"denied a request","user":"shop","host":"127.0.0.1","operation":"DESCRIBE","resource":"topic","name":"copies"`)
}
