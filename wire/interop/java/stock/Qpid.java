import jakarta.jms.*;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** JMS through Qpid JMS with its default settings. The argument tells this run's names from those of others. */
final class Qpid extends Scenarios {
    /** A queue that holds one message. */
    private static final String SMALL = "small";

    private String own() {
        return name + args.get(0);
    }

    private Connection connectAs(int node, String clientID) throws JMSException {
        Connection connection = qpidFactory(nodes.get(node)).createConnection();
        connection.setClientID(clientID);
        connection.start();
        return connection;
    }

    public void queueKeepsOrderBeyondThePrefetch() throws Exception {
        Session sending = connect(0).createSession(Session.SESSION_TRANSACTED);
        Queue queue = sending.createQueue(own());
        send(sending, queue, numbers(0, 2500));
        sending.commit();
        try (Connection connection = connect(1)) {
            expectDelivery(1, connection.createSession().createConsumer(queue), numbers(0, 2500));
        }
        expectEmpty(queue);
    }

    public void confirmedSendIsFoundWithoutWaiting() throws Exception {
        Session sending = session(0);
        Queue queue = sending.createQueue(own());
        MessageConsumer consumer = session(1).createConsumer(queue);
        for (String text : numbers(0, 20)) {
            equal(null, consumer.receiveNoWait(), "a message of an empty queue");
            send(sending, queue, text);
            Message message = consumer.receiveNoWait();
            equal(text, message == null ? null : message.getBody(String.class), "body");
        }
    }

    public void onlyWhatWasSeenComesAgainMarked() throws Exception {
        Session session = session(0);
        Queue queue = session.createQueue(own());
        send(session, queue, "acknowledged", "seen", "prefetched");
        try (Connection connection = connect(1)) {
            MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
            expect(consumer, "acknowledged").acknowledge();
            expect(consumer, "seen");
        }
        MessageConsumer consumer = session.createConsumer(queue);
        expectDelivery(2, consumer, "seen");
        expectDelivery(1, consumer, "prefetched");
    }

    public void topicReachesAllButNoLocal() throws Exception {
        Session session = session(0);
        Topic topic = session.createTopic(own());
        MessageConsumer noLocal = session.createConsumer(topic, null, true);
        List<MessageConsumer> all = List.of(session.createConsumer(topic), session(1).createConsumer(topic));
        send(session, topic, "local");
        send(session(2), topic, "remote");
        for (MessageConsumer consumer : all) {
            expect(consumer, "local", "remote");
        }
        expect(noLocal, "remote");
    }

    public void durableSubscriptionLastsUntilUnsubscribed() throws Exception {
        Session sending = session(0);
        Topic topic = sending.createTopic(own());
        try (Connection connection = connectAs(1, own())) {
            connection.createSession().createDurableConsumer(topic, "kept").close();
        }
        send(sending, topic, "while away", "dropped");
        Session session = connectAs(2, own()).createSession();
        try (MessageConsumer consumer = session.createDurableConsumer(topic, "kept")) {
            expectDelivery(1, consumer, "while away");
        }
        session.unsubscribe("kept");
        refused(InvalidDestinationException.class, () -> session.unsubscribe("kept"));
        expectNoMore(sending, topic, session.createDurableConsumer(topic, "kept"));
    }

    public void sharedSubscriptionsGiveEachMessageOnce() throws Exception {
        Session sending = session(0);
        Topic topic = sending.createTopic(own());
        Set<String> durable = ConcurrentHashMap.newKeySet(), passing = ConcurrentHashMap.newKeySet();
        List<Connection> connections = List.of(connect(1), connect(2));
        for (Connection connection : connections) {
            connection.createSession().createSharedDurableConsumer(topic, own()).setMessageListener(collectOnce(durable));
            connection.createSession().createSharedConsumer(topic, own()).setMessageListener(collectOnce(passing));
        }
        send(sending, topic, numbers(0, 40));
        eventually("all messages", () -> durable.size() == 40 && passing.size() == 40);
        refused(JMSException.class, () -> sending.unsubscribe(own()));
        for (Connection connection : connections) {
            connection.close();
        }
        send(sending, topic, "while away");
        try (MessageConsumer consumer = sending.createSharedDurableConsumer(topic, own())) {
            expect(consumer, "while away");
        }
        sending.unsubscribe(own());
        expectNoMore(sending, topic, sending.createSharedConsumer(topic, own()));
    }

    public void selectorsAndBrowsers() throws Exception {
        Session session = session(0);
        Queue queue = session.createQueue(own());
        MessageProducer producer = session.createProducer(queue);
        List<String> ids = new ArrayList<>();
        for (int i = 0; i < 4; i++) {
            Message message = session.createTextMessage("" + i);
            message.setIntProperty("n", i);
            message.setJMSType(i % 2 == 0 ? "even" : "odd");
            producer.send(message);
            ids.add(message.getJMSMessageID());
        }
        Session other = session(1);
        equal(List.of("0", "1", "2", "3"), browse(other.createBrowser(queue)), "browsed");
        equal(List.of("1", "3"), browse(other.createBrowser(queue, "JMSType = 'odd'")), "browsed with a selector");
        expectDelivery(1, other.createConsumer(queue, "n > 1 AND JMSType = 'even' AND JMSDeliveryMode = 'PERSISTENT'"), "2");
        Message byID = expect(other.createConsumer(queue, "JMSMessageID = '" + ids.get(3) + "'"), "3");
        equal(ids.get(3), byID.getJMSMessageID(), "JMSMessageID");
        equal(List.of("0", "1"), browse(other.createBrowser(queue)), "what is left");
    }

    private static List<String> browse(QueueBrowser browser) throws JMSException {
        List<String> texts = new ArrayList<>();
        for (Object message : Collections.list((Enumeration<?>) browser.getEnumeration())) {
            texts.add(((TextMessage) message).getText());
        }
        browser.close();
        return texts;
    }

    public void temporariesCarryRepliesUntilDeleted() throws Exception {
        Session asking = session(0), answering = session(1);
        Queue queue = asking.createQueue(own());
        MessageConsumer questions = answering.createConsumer(queue);
        for (Destination temporary : List.of(asking.createTemporaryQueue(), asking.createTemporaryTopic())) {
            MessageConsumer answers = asking.createConsumer(temporary);
            Message question = asking.createTextMessage("question");
            question.setJMSReplyTo(temporary);
            asking.createProducer(queue).send(question);
            Destination replyTo = receive(questions).getJMSReplyTo();
            equal(temporary, replyTo, "JMSReplyTo");
            MessageProducer anonymous = answering.createProducer(null);
            anonymous.send(replyTo, answering.createTextMessage("answer"));
            expect(answers, "answer");
            answers.close();
            if (temporary instanceof TemporaryQueue deleted) {
                deleted.delete();
                refused(InvalidDestinationException.class, () -> anonymous.send(replyTo, answering.createMessage()));
            }
        }
    }

    public void delayedMessageIsOvertakenAndNotEarly() throws Exception {
        Session session = session(0);
        Queue queue = session.createQueue(own());
        MessageProducer producer = session.createProducer(queue);
        producer.setDeliveryDelay(3_600_000);
        producer.send(session.createTextMessage("in an hour"));
        producer.setDeliveryDelay(300);
        Message sent = session.createTextMessage("soon");
        producer.send(sent);
        equal(sent.getJMSDeliveryTime(), expect(session(1).createConsumer(queue), "soon").getJMSDeliveryTime(), "JMSDeliveryTime");
        check(System.currentTimeMillis() >= sent.getJMSDeliveryTime(), "the message came early");
    }

    /** New queues go to different partitions. */
    public void transactionSpansQueues() throws Exception {
        Session plain = session(0), session = connect(1).createSession(Session.SESSION_TRANSACTED);
        Queue source = plain.createQueue(own());
        List<Queue> targets = List.of(plain.createQueue(own() + "a"), plain.createQueue(own() + "b"));
        send(plain, source, "first", "second");
        MessageConsumer consumer = session.createConsumer(source);
        for (int attempt = 1; attempt <= 2; attempt++) {
            expectDelivery(attempt, consumer, "first");
            for (Queue target : targets) {
                send(session, target, "attempt " + attempt);
            }
            if (attempt == 1) {
                session.rollback();
            } else {
                session.commit();
            }
        }
        session.close();
        expectDelivery(1, plain.createConsumer(source), "second");
        for (Queue target : targets) {
            MessageConsumer moved = plain.createConsumer(target);
            expect(moved, "attempt 2");
            expectNoMore(plain, target, moved);
        }
    }

    public void fullQueueRefusesASendAndFailsACommit() throws Exception {
        Session session = session(0), transacted = connect(1).createSession(Session.SESSION_TRANSACTED);
        Queue small = session.createQueue(SMALL), other = session.createQueue(own());
        send(session, small, "fits");
        refused(ResourceAllocationException.class, () -> send(session, small, "too many"));
        send(transacted, other, "rolled back");
        send(transacted, small, "too many");
        refused(TransactionRolledBackException.class, transacted::commit);
        expectEmpty(other);
        try (Connection connection = connect(2)) {
            expect(connection.createSession().createConsumer(small), "fits");
        }
    }

    public void refusalsAreTheirExceptions() throws Exception {
        Session session = connectAs(0, own()).createSession();
        refused(InvalidClientIDException.class, () -> connectAs(1, own()));
        refused(JMSSecurityException.class, () -> qpidFactory(nodes.get(0)).createConnection("nobody", "wrong").start());
        refused(InvalidSelectorException.class, () -> session.createConsumer(session.createQueue(own()), "n >"));
        refused(InvalidDestinationException.class, () -> session.createProducer(session.createQueue("bad\nname")));
        Topic topic = session.createTopic(own());
        MessageConsumer consumer = session.createDurableConsumer(topic, "busy");
        refused(JMSException.class, () -> session.createDurableConsumer(topic, "busy"));
        expectNoMore(session, topic, consumer);
    }
}
