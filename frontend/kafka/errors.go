package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"varve/frontend/broker"
	"varve/index"
	"varve/protocol/batch"
)

// Refusals that only Kafka's protocol has.
var (
	errNoCoordinator     = errors.New("there are no share groups")
	errNoTransactions    = errors.New("a read-only frontend has no transactions")
	errNotAttempted      = errors.New("not attempted, because of another partition")
	errTransactionalID   = errors.New("unknown transactional id")
	errPattern           = errors.New("invalid regular expression")
	errAbortable         = errors.New("the write is not part of an ongoing transaction; abort, and go on")
	errResend            = errors.New("the batch came before its transaction was known here; send it again")
	errVersion           = errors.New("this version of the request cannot ask for that")
	errRequest           = errors.New("invalid request")
	errOtherCluster      = errors.New("this broker belongs to another cluster")
	errAcks              = errors.New("acks must be 0, 1 or -1")
	errZstd              = fmt.Errorf("%w: zstd needs Produce v7 and Fetch v10", batch.ErrCodec)
	errTopicID           = errors.New("unknown topic id")
	errLeaderEpoch       = errors.New("unknown leader epoch")
	errFetchSession      = errors.New("unknown fetch session")
	errFetchEpoch        = errors.New("the fetch is not the next of its session")
	errFetchTopicIDs     = errors.New("a fetch session cannot change between topic names and ids")
	errNoController      = errors.New("this is a broker's endpoint, and there are no controllers to connect to")
	errEndpointType      = errors.New("unknown endpoint type")
	errReplicationFactor = errors.New("the replication factor must be positive, or -1")
	errAssignment        = errors.New("an assignment must give replicas to each partition once, counting from 0")
)

var errorCodes = []struct {
	cause error
	code  *kerr.Error
}{
	{broker.ErrMechanism, kerr.UnsupportedSaslMechanism},
	{broker.ErrUnauthenticated, kerr.SaslAuthenticationFailed},
	{broker.ErrUnknownHash, kerr.UnsupportedSaslMechanism},
	{broker.ErrUnacceptableCredential, kerr.UnacceptableCredential},
	{broker.ErrRepeatedCredential, kerr.DuplicateResource},
	{broker.ErrFirstUser, kerr.PolicyViolation},
	{index.ErrUnknownUser, kerr.ResourceNotFound},
	{index.ErrTooManyUsers, kerr.PolicyViolation},
	{errSASLState, kerr.IllegalSaslState},
	{index.ErrUnknownTopic, kerr.UnknownTopicOrPartition},
	{index.ErrUnknownPartition, kerr.UnknownTopicOrPartition},
	{index.ErrOffsetOutOfRange, kerr.OffsetOutOfRange},
	{index.ErrTopicExists, kerr.TopicAlreadyExists},
	{index.ErrTooManyPartitions, kerr.PolicyViolation},
	{index.ErrOutOfOrderSequence, kerr.OutOfOrderSequenceNumber},
	{index.ErrStaleProducerEpoch, kerr.InvalidProducerEpoch},
	{index.ErrInvalidSetting, kerr.InvalidConfig},
	{index.ErrSettingTooLong, kerr.InvalidConfig},
	{index.ErrNoNewPartitions, kerr.InvalidPartitions},
	{broker.ErrAddedPartitions, kerr.InvalidReplicaAssignment},
	{index.ErrUnknownGroup, kerr.GroupIDNotFound},
	{index.ErrTooManyGroups, kerr.PolicyViolation},
	{index.ErrTooManyOffsets, kerr.PolicyViolation},
	{index.ErrTooManyProducers, kerr.PolicyViolation},
	{index.ErrUnknownMember, kerr.UnknownMemberID},
	{index.ErrFencedInstance, kerr.FencedInstanceID},
	{index.ErrWrongGeneration, kerr.IllegalGeneration},
	{index.ErrStaleMemberEpoch, kerr.StaleMemberEpoch},
	{index.ErrRebalancing, kerr.RebalanceInProgress},
	{index.ErrOvertaken, kerr.CoordinatorLoadInProgress},
	{broker.ErrInvalidGroupName, kerr.InvalidGroupID},
	{broker.ErrOffsetMetadataTooLarge, kerr.OffsetMetadataTooLarge},
	{index.ErrMalformed, kerr.InvalidRequest},
	{broker.ErrInvalidTopicName, kerr.InvalidTopicException},
	{broker.ErrInvalidPartitions, kerr.InvalidPartitions},
	{index.ErrUnknownProducer, kerr.InvalidProducerIDMapping},
	{index.ErrFenced, kerr.ProducerFenced},
	{index.ErrTransactionState, kerr.InvalidTxnState},
	{index.ErrConcurrent, kerr.ConcurrentTransactions},
	{index.ErrTooManyTransactions, kerr.PolicyViolation},
	{index.ErrTooManyEnlisted, kerr.PolicyViolation},
	{broker.ErrInvalidTransactionalID, kerr.InvalidRequest},
	{broker.ErrTransactionTimeout, kerr.InvalidTransactionTimeout},
	{broker.ErrUnstableOffset, kerr.UnstableOffsetCommit},
	{broker.ErrOnlyCompacted, kerr.PolicyViolation},
	{broker.ErrInvalidQuota, kerr.InvalidRequest},
	{index.ErrTooManyQuotas, kerr.PolicyViolation},
	{broker.ErrReadOnly, kerr.PolicyViolation},
	{broker.ErrNoACLs, kerr.SecurityDisabled},
	{broker.ErrTooManyMatches, kerr.InvalidRequest},
	{index.ErrInvalidACL, kerr.InvalidRequest},
	{index.ErrTooManyACLs, kerr.PolicyViolation},
	{errNoTransactions, kerr.TransactionalIDAuthorizationFailed},
	{errNotAttempted, kerr.OperationNotAttempted},
	{errTransactionalID, kerr.TransactionalIDNotFound},
	{errPattern, kerr.InvalidRegularExpression},
	{errAbortable, kerr.TransactionAbortable},
	{errResend, kerr.NotEnoughReplicas}, // the one that every producer retries
	{batch.ErrCorrupt, kerr.CorruptMessage},
	{batch.ErrInvalid, kerr.InvalidRecord},
	{batch.ErrTooLarge, kerr.MessageTooLarge},
	{batch.ErrMagic, kerr.InvalidRecord},
	{batch.ErrCodec, kerr.UnsupportedCompressionType},
	{batch.ErrTimestamp, kerr.InvalidTimestamp},
	{errNoCoordinator, kerr.CoordinatorNotAvailable},
	{errVersion, kerr.UnsupportedVersion},
	{errRequest, kerr.InvalidRequest},
	{errOtherCluster, kerr.RebootstrapRequired},
	{errAcks, kerr.InvalidRequiredAcks},
	{errTopicID, kerr.UnknownTopicID},
	{errLeaderEpoch, kerr.UnknownLeaderEpoch},
	{errFetchSession, kerr.FetchSessionIDNotFound},
	{errFetchEpoch, kerr.InvalidFetchSessionEpoch},
	{errFetchTopicIDs, kerr.FetchSessionTopicIDError},
	{errNoController, kerr.MismatchedEndpointType},
	{errEndpointType, kerr.UnsupportedEndpointType},
	{errReplicationFactor, kerr.InvalidReplicationFactor},
	{errAssignment, kerr.InvalidReplicaAssignment},
}

// code translates and counts an error. Any that is not listed comes from
// storage, and clients retry it.
func (c *call) code(err error) int16 {
	if err == nil {
		return 0
	}
	if code := denialCode(err); code != nil {
		broker.LogDenial(err)
		c.counts.failed(code)
		return code.Code
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.cause) {
			c.counts.failed(known.code)
			return known.code.Code
		}
	}
	c.cfg.Logger.Warn("answering a Kafka request with a storage error", zap.Error(err))
	c.counts.failed(kerr.KafkaStorageError)
	return kerr.KafkaStorageError.Code
}

// explain is code for responses that also carry a message.
func (c *call) explain(err error) (int16, *string) {
	if err == nil {
		return 0, nil
	}
	return c.code(err), new(fmt.Sprintf("%.1000s", err))
}

// byID gives a missing topic the error that Kafka uses when it was asked for by id.
func byID(err error, id [16]byte) error {
	if id != [16]byte{} && errors.Is(err, index.ErrUnknownTopic) {
		return errTopicID
	}
	return err
}

// fencedSince gives a fenced producer the older error before the version that
// brought PRODUCER_FENCED.
func fencedSince(first, version int16, err error) error {
	if version < first && errors.Is(err, index.ErrFenced) {
		return index.ErrStaleProducerEpoch
	}
	return err
}

// abortableSince tells a producer that an abort mends a write outside its
// transaction. The older error makes most clients give up for good.
func abortableSince(first, version int16, err error) error {
	if version >= first && errors.Is(err, index.ErrTransactionState) {
		return errAbortable
	}
	return err
}
