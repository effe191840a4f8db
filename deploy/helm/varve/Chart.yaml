apiVersion: v2
name: varve
description: A Kafka-compatible message broker whose only state is a bucket
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [kafka, s3, streaming]
