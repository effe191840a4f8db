// @ts-check
// The commands of ../doc.go, with kafkajs.
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { CompressionTypes, Kafka } = require("kafkajs");

/** @type {Record<string, CompressionTypes>} */
const codecs = { gzip: CompressionTypes.GZIP };

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} codec
 * @param {string} file
 * @returns {Promise<void>}
 */
async function produce(kafka, topic, codec, file) {
  const messages = readFileSync(file, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => line.split(":"))
    .map(([key, value]) => ({ key, value }));
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic, compression: codecs[codec], messages });
  await producer.disconnect();
}

/**
 * @param {Kafka} kafka
 * @param {string} topic
 * @param {string} groupId
 * @returns {Promise<void>}
 */
async function consume(kafka, topic, groupId) {
  const stop = once(process, "SIGTERM");
  const consumer = kafka.consumer({ groupId });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => console.log(`record ${partition} ${message.key}:${message.value}`),
  });
  await stop;
  await consumer.disconnect();
}

/** @type {Record<string, typeof produce>} */
const commands = { produce, consume };
const [command, address, topic, third, fourth] = process.argv.slice(2);
commands[command](new Kafka({ brokers: [address] }), topic, third, fourth);
