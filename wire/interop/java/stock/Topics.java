import jakarta.jms.*;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Subscriptions of every kind, made and used through different nodes. */
final class Topics extends Scenarios {
    public void metricsTopicsAreRefused() throws Exception {
        Session session = session(0);
        for (String topic : new String[] {"mq.metrics.broker", "mq.metrics.destination.queue.orders", "mq.metrics.>"}) {
            refused(InvalidDestinationException.class, () -> session.createConsumer(session.createTopic(topic)));
        }
    }

    public void everySubscriberGetsWhatFollowsItsArrival() throws Exception {
        Session publisher = session(0);
        send(publisher, topic(), "too early");
        List<MessageConsumer> subscribers = List.of(
                session(0).createConsumer(topic()), session(1).createConsumer(topic()), session(2).createConsumer(topic()));
        send(publisher, topic(), numbers(0, 5));
        for (MessageConsumer subscriber : subscribers) {
            expectDelivery(1, subscriber, numbers(0, 5));
        }
    }

    public void noLocal() throws Exception {
        Session own = session(0);
        MessageConsumer subscriber = own.createConsumer(topic(), null, true);
        send(own, topic(), "own");
        expectNoMore(session(0), topic(), subscriber);
    }

    public void wildcardCoversTopicsCreatedLater() throws Exception {
        Session session = session(0);
        MessageConsumer subscriber = session(1).createConsumer(session.createTopic(name + ".*.price"));
        for (String item : List.of("a", "b", "c", "d")) {
            send(session, session.createTopic(name + "." + item + ".volume"), "volume");
            send(session, session.createTopic(name + "." + item + ".price"), item);
            expect(subscriber, item);
        }
    }

    public void durableKeepsMessagesUntilUnsubscribed() throws Exception {
        Session publisher = session(0);
        try (Connection connection = connect(0, "imqConfiguredClientID", name)) {
            connection.createSession().createDurableConsumer(topic(), "s");
        }
        send(publisher, topic(), "kept", "dropped");
        try (Connection connection = connect(1, "imqConfiguredClientID", name)) {
            Session session = connection.createSession();
            MessageConsumer subscriber = session.createDurableConsumer(topic(), "s");
            expect(subscriber, "kept");
            refused(JMSException.class, () -> connection.createSession().createDurableConsumer(topic(), "s"));
            refused(JMSException.class, () -> connection.createSession().unsubscribe("s"));
            subscriber.close();
            session.unsubscribe("s");
            refused(InvalidDestinationException.class, () -> session.unsubscribe("s"));
            expectNoMore(publisher, topic(), session.createDurableConsumer(topic(), "s"));
        }
    }

    public void durableStartsAfreshWhenRedefined() throws Exception {
        Session session = session(0, "imqConfiguredClientID", name);
        session.createDurableConsumer(topic(), "s").close();
        send(session, topic(), "for the old selector");
        try (MessageConsumer subscriber = session.createDurableConsumer(topic(), "s", "JMSPriority = 4", false)) {
            expectNoMore(session, topic(), subscriber);
        }
        // Several topics, so that some are in another partition than the one before.
        Topic previous = topic();
        for (String suffix : List.of("a", "b", "c", "d")) {
            send(session, previous, "for the old topic");
            previous = session.createTopic(name + suffix);
            try (MessageConsumer subscriber = session.createDurableConsumer(previous, "s")) {
                expectNoMore(session, previous, subscriber);
            }
        }
        expectNoMore(session, topic(), session.createDurableConsumer(topic(), "s"));
    }

    public void sharedDeliversEachMessageOnce() throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        for (int node = 0; node < 3; node++) {
            session(node).createSharedConsumer(topic(), name).setMessageListener(collectOnce(seen));
        }
        Session session = session(0);
        refused(JMSException.class, () -> session.createSharedConsumer(topic(), name, "JMSPriority = 1"));
        refused(JMSException.class, () -> session.createSharedConsumer(session.createTopic(name + ".other"), name));
        send(session, topic(), numbers(0, 30));
        eventually("all messages", () -> seen.size() == 30);
    }

    public void sharedEndsWithItsLastConsumerUnlessDurable() throws Exception {
        Session session = session(0);
        session.createSharedConsumer(topic(), name).close();
        session.createSharedDurableConsumer(topic(), name).close();
        send(session, topic(), "meanwhile");
        expect(session(1).createSharedDurableConsumer(topic(), name), "meanwhile");
        expectNoMore(session, topic(), session(2).createSharedConsumer(topic(), name));
    }

    public void rollbackRedeliversToThatSubscriberAlone() throws Exception {
        Session publisher = session(0);
        MessageConsumer other = publisher.createConsumer(topic());
        Session session = connect(1).createSession(Session.SESSION_TRANSACTED);
        MessageConsumer subscriber = session.createConsumer(topic());
        send(publisher, topic(), "a", "b");
        expect(subscriber, "a");
        session.rollback();
        expectDelivery(2, subscriber, "a");
        expectDelivery(1, subscriber, "b");
        subscriber.close();
        session.commit();
        expect(other, "a", "b");
        expectNoMore(publisher, topic(), other);
    }

    public void connectionsThatShareAClientIdShareItsSubscription() throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        for (int node = 0; node < 3; node++) {
            session(node, "imqEnableSharedClientID", "true", "imqConfiguredClientID", name)
                    .createDurableConsumer(topic(), "s").setMessageListener(collectOnce(seen));
        }
        send(session(0), topic(), numbers(0, 30));
        eventually("all messages", () -> seen.size() == 30);
    }
}
