import jakarta.jms.*;
import java.util.Objects;

/** A Java end of the exchanges between protocols. The arguments are queues. */
final class Matrix extends Scenarios {
    public void send() throws Exception {
        Samples.send(session(0), queue(args.get(0)), false);
    }

    public void expect() throws Exception {
        Samples.expect(session(0), queue(args.get(0)));
    }

    /** Goes on answering after it has returned. */
    public void answer() throws Exception {
        Session session = session(0);
        session.createConsumer(queue(args.get(0))).setMessageListener(listener(question -> reply(session, question)));
    }

    static void reply(Session session, Message question) throws JMSException {
        Message answer = session.createTextMessage("answer to " + question.getBody(String.class));
        answer.setJMSCorrelationID(Objects.requireNonNullElse(question.getJMSCorrelationID(), question.getJMSMessageID()));
        session.createProducer(question.getJMSReplyTo()).send(answer);
    }

    /** Asks at each queue with a correlation ID, and without one. */
    public void ask() throws Exception {
        Session session = session(0);
        TemporaryQueue answers = session.createTemporaryQueue();
        MessageConsumer consumer = session.createConsumer(answers);
        for (String queue : args) {
            for (String correlation : new String[] {"für 世界", null}) {
                Message question = session.createTextMessage("question");
                question.setJMSReplyTo(answers);
                question.setJMSCorrelationID(correlation);
                session.createProducer(session.createQueue(queue)).send(question);
                equal(Objects.requireNonNullElse(correlation, question.getJMSMessageID()),
                        expect(consumer, "answer to question").getJMSCorrelationID(), "JMSCorrelationID from " + queue);
            }
        }
    }
}
