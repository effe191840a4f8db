package cli

import "github.com/spf13/cobra"

func newClusterCommand() *cobra.Command {
	cmd := newClusterInfo("cluster")
	cmd.AddCommand(newClusterInfo("info", "metadata", "status"))
	return cmd
}

func newClusterInfo(name string, aliases ...string) *cobra.Command {
	cmd := page{name, `Show the cluster's id, brokers and topics.

A broker is an address that the cluster advertises, with any number of
frontends behind it.`, `varve cluster
varve cluster info -b --brokers varve.internal:9092 --format json`}.command(cobra.NoArgs, aliases...)
	onlyCluster := cmd.Flags().BoolP("print-cluster", "c", false, "show the summary, without the tables")
	onlyBrokers := cmd.Flags().BoolP("print-brokers", "b", false, "show the brokers")
	onlyTopics := cmd.Flags().BoolP("print-topics", "t", false, "show the topics")
	runs(cmd, func(s *session, _ []string) error {
		details, err := s.admin.ListTopics(s.ctx)
		if err != nil {
			return err
		}
		groups, err := s.admin.ListGroups(s.ctx)
		if err != nil {
			return err
		}
		everything := !*onlyCluster && !*onlyBrokers && !*onlyTopics
		brokers, partitions := newTable("id", "host", "port"), 0
		if everything || *onlyBrokers {
			for _, b := range s.cluster.Brokers {
				brokers.add(b.NodeID, b.Host, b.Port)
			}
		}
		var names []string
		for _, d := range details.Sorted() {
			if partitions += len(d.Partitions); everything || *onlyTopics {
				names = append(names, d.Topic)
			}
		}
		topics, err := topicTable(details, names)
		if err != nil {
			return err
		}
		t := newTable("cluster", "topic_count", "partition_count", "group_count", "brokers", "topics")
		t.add(*s.cluster.ClusterID, len(details), partitions, len(groups), brokers, topics)
		return s.print(func(dst []byte) []byte { return t.appendRowJSON(dst, 0) }, t.writePages)
	})
	return cmd
}
