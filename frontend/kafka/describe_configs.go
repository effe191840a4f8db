package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/kafkawire"
)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

// describeConfigs answers DescribeConfigs. A repeated resource is answered once,
// or a small request could ask for a huge response.
//
//	v1 source and synonyms · v3 type and documentation · v4 flexible
func (c *call) describeConfigs(req *kmsg.DescribeConfigsRequest) (kmsg.Response, error) {
	var asked []kmsg.DescribeConfigsRequestResource
	var refs []broker.TopicRef
	var others []index.Resource
	seen := map[resource]bool{}
	for _, r := range req.Resources {
		if key := (resource{r.ResourceType, r.ResourceName}); !seen[key] {
			asked, seen[key] = append(asked, r), true
			if r.ResourceType == kmsg.ConfigResourceTypeTopic {
				refs = append(refs, broker.TopicRef{Name: r.ResourceName})
			} else {
				others = append(others, key.guard())
			}
		}
	}
	topics, err := c.client.TopicSettings(c.link.Context, refs)
	if err = cmp.Or(err, c.client.CatchUp(c.link.Context, index.OpDescribeConfigs, others...)); err != nil {
		return nil, err
	}
	resp := &kmsg.DescribeConfigsResponse{Version: req.Version}
	for _, r := range asked {
		a := kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		var refusal error
		switch r.ResourceType {
		case kmsg.ConfigResourceTypeTopic:
			if refusal = topics[0].Err; refusal == nil {
				a.Configs = topicConfigs(topics[0].Topic)
			}
			topics = topics[1:]
		case kmsg.ConfigResourceTypeBroker:
			a.Configs, refusal = c.brokerConfigs(r.ResourceName)
		default:
			if !hasNoSettings(r.ResourceType) {
				refusal = fmt.Errorf("%w: unknown resource type %d", errRequest, int(r.ResourceType))
			}
		}
		if denied := c.client.Authorize(index.OpDescribeConfigs, resource{r.ResourceType, r.ResourceName}.guard()); denied != nil {
			a.Configs, refusal = nil, denied
		}
		a.ErrorCode, a.ErrorMessage = c.explain(refusal)
		a.Configs = narrowConfigs(a.Configs, r.ConfigNames, req)
		resp.Resources = append(resp.Resources, a)
	}
	return resp, nil
}

// hasNoSettings picks the kinds of resource that have settings only in Kafka.
func hasNoSettings(kind kmsg.ConfigResourceType) bool {
	return kind == kmsg.ConfigResourceTypeBrokerLogger || kind == kmsg.ConfigResourceTypeClientMetrics || kind == kmsg.ConfigResourceTypeGroupConfig
}

// narrowConfigs leaves what was asked for. No names means all.
func narrowConfigs(configs []describedConfig, names []string, req *kmsg.DescribeConfigsRequest) []describedConfig {
	if len(names) > 0 {
		configs = slices.DeleteFunc(configs, func(config describedConfig) bool { return !slices.Contains(names, config.Name) })
	}
	for i := range configs {
		if !req.IncludeSynonyms {
			configs[i].ConfigSynonyms = nil
		}
		if !req.IncludeDocumentation {
			configs[i].Documentation = nil
		}
	}
	return configs
}

var configTypes = map[index.SettingType]kmsg.ConfigType{
	index.BoolSetting: kmsg.ConfigTypeBoolean, index.StringSetting: kmsg.ConfigTypeString, index.ListSetting: kmsg.ConfigTypeList,
	index.Int32Setting: kmsg.ConfigTypeInt, index.Int64Setting: kmsg.ConfigTypeLong, index.DoubleSetting: kmsg.ConfigTypeDouble,
}

// topicConfigs lists, as synonyms, where each value could come from, the winner first.
func topicConfigs(t *index.Topic) []describedConfig {
	configs := make([]describedConfig, len(index.SettingSpecs))
	for i := range configs {
		spec := &index.SettingSpecs[i]
		value, set := t.Setting(*spec)
		config := describedConfig{
			Name: spec.Name, Value: &value, IsDefault: !set, Source: kmsg.ConfigSourceDefaultConfig,
			ConfigType: configTypes[spec.Type], Documentation: &spec.Doc,
		}
		if set {
			config.Source = kmsg.ConfigSourceDynamicTopicConfig
			config.ConfigSynonyms = []configSynonym{{Name: spec.Name, Value: &value, Source: config.Source}}
		}
		if spec.Synonym != "" {
			config.ConfigSynonyms = append(config.ConfigSynonyms, configSynonym{Name: spec.Synonym, Value: &spec.Default, Source: kmsg.ConfigSourceDefaultConfig})
		}
		configs[i] = config
	}
	return configs
}

// brokerConfigs describes a broker or, with no id, what all have in common.
func (c *call) brokerConfigs(id string) (configs []describedConfig, err error) {
	const fixed, flag = kmsg.ConfigSourceDefaultConfig, kmsg.ConfigSourceStaticBrokerConfig
	add := func(name string, value any, kind kmsg.ConfigType, source kmsg.ConfigSource, doc string) {
		text := fmt.Sprint(value)
		configs = append(configs, describedConfig{
			Name: name, Value: &text, ReadOnly: true, IsDefault: source == fixed, Source: source, ConfigType: kind, Documentation: &doc,
			ConfigSynonyms: []configSynonym{{Name: name, Value: &text, Source: source}},
		})
	}
	if id != "" {
		n, err := strconv.Atoi(id)
		at := n - int(nodeID(0))
		if err != nil || at < 0 || at >= len(c.advertise) {
			return nil, fmt.Errorf("%w: broker id %.20q; want %d to %d, or none", errRequest, id, nodeID(0), nodeID(len(c.advertise)-1))
		}
		add("advertised.listeners", "PLAINTEXT://"+c.advertise[at].String(), kmsg.ConfigTypeList, flag, "Set by --advertise.")
		add("broker.id", n, kmsg.ConfigTypeInt, flag, "The same as node.id.")
		add("node.id", n, kmsg.ConfigTypeInt, flag, "The place of the broker's address in --advertise.")
	}
	autoCreate, partitions := c.broker.Defaults()
	add("auto.create.topics.enable", autoCreate, kmsg.ConfigTypeBoolean, flag, "Whether using a topic makes it.")
	add("num.partitions", partitions, kmsg.ConfigTypeInt, flag, "How many partitions a topic gets unless its creator says.")
	add("connections.max.idle.ms", c.cfg.IdleTimeout.Milliseconds(), kmsg.ConfigTypeLong, flag, "Set by --idle-timeout.")
	add("max.connections", c.cfg.MaxConnections, kmsg.ConfigTypeInt, flag, "Of each frontend; set by --max-connections.")
	add("default.replication.factor", 1, kmsg.ConfigTypeInt, fixed, "Every partition shows one replica: the bucket keeps the copies.")
	add("delete.topic.enable", true, kmsg.ConfigTypeBoolean, fixed, "Topics can always be deleted.")
	add("fetch.max.bytes", broker.MaxFetchBytes, kmsg.ConfigTypeInt, fixed, "The most records in a fetch response, unless its first batch is larger.")
	add("log.dirs", logDir, kmsg.ConfigTypeList, fixed, "The name under which the bucket's contents are reported.")
	add("max.request.partition.size.limit", maxDescribedPartitions, kmsg.ConfigTypeInt, fixed, "The most partitions in a page of DescribeTopicPartitions.")
	add("socket.request.max.bytes", kafkawire.MaxProduceBytes, kmsg.ConfigTypeInt, fixed, "The largest Produce request.")
	for _, spec := range index.SettingSpecs {
		if spec.Synonym != "" {
			add(spec.Synonym, spec.Default, configTypes[spec.Type], fixed, spec.Doc)
		}
	}
	slices.SortFunc(configs, func(a, b describedConfig) int { return cmp.Compare(a.Name, b.Name) })
	return configs, nil
}
