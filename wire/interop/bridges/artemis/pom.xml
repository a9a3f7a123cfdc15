<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars of the Artemis broker that the tests run, and of its JMS client. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>quorate.interop</groupId>
  <artifactId>artemis</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties>
    <artemis.version>2.40.0</artemis.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>artemis-jakarta-server</artifactId>
      <version>${artemis.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.activemq</groupId>
      <artifactId>artemis-stomp-protocol</artifactId>
      <version>${artemis.version}</version>
    </dependency>
  </dependencies>
</project>
